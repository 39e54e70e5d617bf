// Command native does what the bundle plugin does as an idiomatic controller-runtime controller, in either of the
// two usual ways.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	apply := flag.Bool("apply", false, "use server-side apply in place of CreateOrUpdate")
	workers := flag.Int("workers", 4, "objects to reconcile at once")
	hooks := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&hooks.Port, "webhook-port", 0, "serve the webhooks of Widgets on this loopback port, and reconcile nothing")
	flag.StringVar(&hooks.CertDir, "webhook-cert-dir", "", "directory with tls.crt and tls.key")
	flag.Parse()
	if err := run(*apply, *workers, hooks); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(apply bool, workers int, hooks webhook.Options) error {
	ctrl.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	addTypes(scheme)
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, WebhookServer: webhook.NewServer(hooks),
	})
	if err != nil {
		return err
	}
	if hooks.Port != 0 {
		return runWebhook(mgr)
	}
	err = ctrl.NewControllerManagedBy(mgr).
		For(&bundle{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(&reconciler{mgr.GetClient(), apply})
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	go func() {
		_, _ = mgr.GetCache().GetInformer(ctx, &corev1.ConfigMap{})
		if mgr.GetCache().WaitForCacheSync(ctx) {
			fmt.Println("Controller is running")
		}
	}()
	return mgr.Start(ctx)
}

type reconciler struct {
	client.Client
	apply bool
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var b bundle
	if err := r.Get(ctx, request.NamespacedName, &b); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for i := range cmp.Or(b.Spec.Children, 3) {
		if err := r.ensure(ctx, &b, b.Name+"-"+strconv.Itoa(i)); err != nil {
			return ctrl.Result{}, err
		}
	}
	before := b.DeepCopyObject().(*bundle)
	b.Status.Build, b.Status.ObservedGeneration = "0", b.Generation
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: b.Generation}
	if !meta.SetStatusCondition(&b.Status.Conditions, ready) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Patch(ctx, &b, client.MergeFrom(before))
}

func (r *reconciler) ensure(ctx context.Context, b *bundle, name string) error {
	data := map[string]string{"value": b.Spec.Value}
	if r.apply {
		owner := metav1ac.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind(kind).WithName(b.Name).WithUID(b.UID).
			WithController(true).WithBlockOwnerDeletion(true)
		return r.Apply(ctx, corev1ac.ConfigMap(name, b.Namespace).WithOwnerReferences(owner).WithData(data), client.FieldOwner("native"), client.ForceOwnership)
	}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = data
		return controllerutil.SetControllerReference(b, child, r.Scheme())
	})
	return err
}
