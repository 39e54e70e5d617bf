package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/volume/pvcprotection"
)

// discoveryPeriod is how soon the garbage collector learns of a new CRD. A real cluster takes 30 s.
const discoveryPeriod = 2 * time.Second

// startControllers runs the controllers that make ownership, RBAC and the deletion of claims behave as on a real cluster.
func startControllers(ctx context.Context, config *rest.Config, fakeWorkloads bool) error {
	config = rest.CopyConfig(config)
	config.UserAgent = "kube-controller-manager"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	// The collector resets its mapper, and with it the mapper's discovery client, so the two cannot share one.
	mapperDiscovery, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	typed := informers.NewSharedInformerFactory(client, 0)
	all := informerfactory.NewInformerFactory(typed, metadatainformer.NewSharedInformerFactory(metadataClient, 0))

	started := make(chan struct{})
	collector, err := garbagecollector.NewGarbageCollector(ctx, client, metadataClient,
		restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(mapperDiscovery)),
		garbagecollector.DefaultIgnoredResources(), all, started)
	if err != nil {
		return err
	}
	namespaces := namespace.NewNamespaceController(ctx, client, metadataClient,
		client.Discovery().ServerPreferredNamespacedResources, typed.Core().V1().Namespaces(), 5*time.Minute, corev1.FinalizerKubernetes)
	roles := clusterroleaggregation.NewClusterRoleAggregation(typed.Rbac().V1().ClusterRoles(), client.RbacV1())
	claims, err := pvcprotection.NewPVCProtectionController(klog.FromContext(ctx),
		typed.Core().V1().PersistentVolumeClaims(), typed.Core().V1().Pods(), client)
	if err != nil {
		return err
	}
	if fakeWorkloads {
		if err := fakeWorkloadStatus(ctx, client, typed); err != nil {
			return err
		}
	}
	all.Start(ctx.Done())
	close(started)

	go collector.Run(ctx, 10, 30*time.Second)
	go collector.Sync(ctx, client.Discovery(), discoveryPeriod)
	go namespaces.Run(ctx, 4)
	go roles.Run(ctx, 1)
	go claims.Run(ctx, 1)
	return nil
}
