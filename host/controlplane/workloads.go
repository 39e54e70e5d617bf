package main

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const fakedMessage = "Faked by stagehost-cluster --fake-workloads; no Pod ran."

// fakeWorkloadStatus stands in for the workload controllers and the kubelet.
func fakeWorkloadStatus(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory) error {
	apps := factory.Apps().V1()
	deployments := onChange(apps.Deployments().Informer(), func(d *appsv1.Deployment) error {
		if d.Status.ObservedGeneration == d.Generation {
			return nil
		}
		_, err := client.AppsV1().Deployments(d.Namespace).UpdateStatus(ctx, available(d), metav1.UpdateOptions{})
		return err
	})
	statefulSets := onChange(apps.StatefulSets().Informer(), func(set *appsv1.StatefulSet) error {
		if set.Status.ObservedGeneration == set.Generation {
			return nil
		}
		_, err := client.AppsV1().StatefulSets(set.Namespace).UpdateStatus(ctx, readyStatefulSet(set), metav1.UpdateOptions{})
		return err
	})
	daemonSets := onChange(apps.DaemonSets().Informer(), func(set *appsv1.DaemonSet) error {
		if set.Status.ObservedGeneration == set.Generation {
			return nil
		}
		_, err := client.AppsV1().DaemonSets(set.Namespace).UpdateStatus(ctx, readyDaemonSet(set), metav1.UpdateOptions{})
		return err
	})
	jobs := onChange(factory.Batch().V1().Jobs().Informer(), func(job *batchv1.Job) error {
		if job.Status.StartTime != nil || ptr.Deref(job.Spec.Suspend, false) {
			return nil
		}
		_, err := client.BatchV1().Jobs(job.Namespace).UpdateStatus(ctx, complete(job), metav1.UpdateOptions{})
		return err
	})
	return errors.Join(deployments, statefulSets, daemonSets, jobs)
}

func onChange[T any](informer cache.SharedIndexInformer, handle func(T) error) error {
	changed := func(obj any) {
		// A conflict means that a newer event is on its way.
		if err := handle(obj.(T)); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.ErrorS(err, "Cannot fake a workload's status")
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, obj any) { changed(obj) },
	})
	return err
}

func available(d *appsv1.Deployment) *appsv1.Deployment {
	d = d.DeepCopy()
	replicas, now := ptr.Deref(d.Spec.Replicas, 1), metav1.Now()
	condition := func(kind appsv1.DeploymentConditionType, reason string) appsv1.DeploymentCondition {
		return appsv1.DeploymentCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: fakedMessage,
			LastUpdateTime: now, LastTransitionTime: now,
		}
	}
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.Generation,
		Replicas:           replicas, UpdatedReplicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas,
		Conditions: []appsv1.DeploymentCondition{
			condition(appsv1.DeploymentAvailable, "MinimumReplicasAvailable"),
			condition(appsv1.DeploymentProgressing, "NewReplicaSetAvailable"),
		},
	}
	return d
}

func readyStatefulSet(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	set = set.DeepCopy()
	replicas, revision := ptr.Deref(set.Spec.Replicas, 1), fmt.Sprint(set.Name, "-", set.Generation)
	set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           replicas, CurrentReplicas: replicas, UpdatedReplicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas,
		CurrentRevision: revision, UpdateRevision: revision,
	}
	return set
}

// readyDaemonSet is as in a cluster with one node.
func readyDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	set = set.DeepCopy()
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     set.Generation,
		DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberReady: 1, NumberAvailable: 1,
	}
	return set
}

func complete(job *batchv1.Job) *batchv1.Job {
	job = job.DeepCopy()
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: ptr.Deref(job.Spec.Completions, 1)}
	for _, kind := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: batchv1.JobReasonCompletionsReached, Message: fakedMessage,
			LastProbeTime: now, LastTransitionTime: now,
		})
	}
	return job
}
