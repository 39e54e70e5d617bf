package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand"
	randv2 "math/rand/v2"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var seededAtStart = rand.New(rand.NewSource(time.Now().UnixNano()))

// act does what the spec names. Most are done once, and leave a result.
func (r *reconciler) act(ctx context.Context, w *widget) (result ctrl.Result, err error) {
	switch w.Spec.Do {
	case "requeue":
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
	case "fail":
		return result, errors.New("told to fail")
	case "give up":
		return result, reconcile.TerminalError(errors.New("told to give up"))
	}
	if w.Status.Result != "" {
		return result, nil
	}
	switch w.Spec.Do {
	case "count":
		r.counted++
		w.Status.Result = fmt.Sprint(r.counted)
	case "draw":
		w.Status.Result = fmt.Sprint(rand.Int(), " ", randv2.Int(), " ", seededAtStart.Int(), " ", utilrand.String(12))
	case "overreach":
		w.Status.Result = fmt.Sprint(r.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "forbidden"}}))
	case "trespass":
		w.Status.Result = fmt.Sprint(r.trespass(ctx))
	case "scale":
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
		scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
		w.Status.Result = fmt.Sprint(r.SubResource("scale").Update(ctx, deployment, client.WithSubResourceBody(scale)))
	case "patch":
		w.Status.Result = fmt.Sprint(r.patchEveryWay(ctx, configMap(w.Namespace, w.Name+"-patched")))
	case "sweep":
		w.Status.Result = fmt.Sprint(r.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(w.Namespace), client.HasLabels{"sweep"}))
	case "list":
		w.Status.Result = fmt.Sprint(listIn(ctx, w.Namespace))
	case "zone":
		w.Status.Result = fmt.Sprint(time.LoadLocation("Europe/Berlin"))
	case "stray":
		w.Status.Result = "strayed"
		go time.Sleep(time.Second)
	case "managers":
		var child corev1.ConfigMap
		err = r.Get(ctx, client.ObjectKeyFromObject(w), &child)
		for _, entry := range child.ManagedFields {
			w.Status.Result += entry.Manager
		}
	}
	return result, err
}

func (r *reconciler) patchEveryWay(ctx context.Context, object *corev1.ConfigMap) error {
	applied := corev1ac.ConfigMap(object.Name, object.Namespace).WithData(map[string]string{"apply": "1"})
	return errors.Join(
		r.Apply(ctx, applied, client.FieldOwner("applier")),
		r.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"data":{"merge":"1"}}`))),
		r.Patch(ctx, object, client.RawPatch(types.StrategicMergePatchType, []byte(`{"data":{"strategic":"1"}}`))),
		r.Patch(ctx, object, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/data/json","value":"1"}]`))),
		r.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"data":{"dry":"1"}}`)), client.DryRunAll),
	)
}

// listIn goes through the cache that a manager has when it is given namespaces.
func listIn(ctx context.Context, namespace string) (count int, _ error) {
	namespaced, err := cache.New(ctrl.GetConfigOrDie(), cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}})
	if err != nil {
		return 0, err
	}
	var found corev1.ConfigMapList
	err = namespaced.List(ctx, &found, client.HasLabels{"listed"})
	return len(found.Items), err
}

// trespass reads another cluster's cache, and its own cluster as another user. Neither may be answered as the operator's own.
func (r *reconciler) trespass(ctx context.Context) error {
	key, asTenant := client.ObjectKey{Namespace: "kube-system", Name: "extension-apiserver-authentication"}, ctrl.GetConfigOrDie()
	asTenant.BearerToken = "a tenant's"
	remote, remoteErr := cache.New(&rest.Config{Host: "https://workload.invalid"}, cache.Options{Mapper: r.RESTMapper()})
	tenant, tenantErr := client.New(asTenant, client.Options{})
	if err := errors.Join(remoteErr, tenantErr); err != nil {
		return err
	}
	return errors.Join(remote.Get(ctx, key, &corev1.ConfigMap{}), tenant.Get(ctx, key, &corev1.ConfigMap{}))
}
