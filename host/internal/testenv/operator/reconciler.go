package main

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const finalizer = "operator.test/cleanup"

var (
	reconciles = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "widget_reconciles_total"}, []string{"name"})
	lengths    = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "widget_value_length"}, []string{"name"})
	sizes      = prometheus.NewHistogram(prometheus.HistogramOpts{Name: "widget_sizes", Buckets: []float64{1, 100}})
	scraped    = prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "widget_greeting_length"}, func() float64 { return float64(len(greeting)) })
)

func init() { metrics.Registry.MustRegister(reconciles, lengths, sizes, scraped) }

type reconciler struct {
	client.Client
	events events.EventRecorder
	// counted is all that it keeps between reconciles.
	counted int
}

func (r *reconciler) readersOf(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	if secret.GetName() == "poison" {
		panic("the Secret is poison")
	}
	var readers widgetList
	if err := r.List(ctx, &readers, client.InNamespace(secret.GetNamespace()), client.MatchingFields{sourceIndex: secret.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list widgets")
	}
	for _, reader := range readers.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&reader)})
	}
	return requests
}

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// note leaves a ConfigMap for a test to find.
func (r *reconciler) note(ctx context.Context, request ctrl.Request, what string) error {
	return client.IgnoreAlreadyExists(r.Create(ctx, configMap(request.Namespace, request.Name+"-"+what)))
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if *build == "xx" {
		panic("this build crashes")
	}
	w := &widget{}
	err := r.Get(ctx, request.NamespacedName, w)
	switch {
	case apierrors.IsNotFound(err):
		lengths.DeleteLabelValues(request.Name)
		return ctrl.Result{}, r.note(ctx, request, "gone")
	case err != nil:
		return ctrl.Result{}, err
	case w.DeletionTimestamp != nil:
		return ctrl.Result{}, r.finalize(ctx, request, w)
	case *build == "rm":
		return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, configMap(w.Namespace, w.Name)))
	}
	// This never deletes, so it is no reason to let another build do so.
	_ = r.Delete(ctx, configMap(w.Namespace, w.Name), client.Preconditions{UID: new(types.UID("another"))})
	reconciles.WithLabelValues(w.Name).Inc()
	lengths.WithLabelValues(w.Name).Set(float64(len(w.Spec.Value)))
	sizes.Observe(float64(len(w.Spec.Value)))
	if controllerutil.AddFinalizer(w, finalizer) {
		if err := r.Update(ctx, w); err != nil {
			return ctrl.Result{}, err
		}
	}
	return r.converge(ctx, w)
}

func (r *reconciler) finalize(ctx context.Context, request ctrl.Request, w *widget) error {
	if err := r.note(ctx, request, "finalized"); err != nil || !controllerutil.RemoveFinalizer(w, finalizer) {
		return err
	}
	return r.Update(ctx, w)
}

func (r *reconciler) converge(ctx context.Context, w *widget) (result ctrl.Result, _ error) {
	child := configMap(w.Namespace, w.Name)
	done, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = map[string]string{"value": w.Spec.Value}
		return controllerutil.SetControllerReference(w, child, r.Scheme())
	})
	if err != nil {
		return result, err
	}
	if done == controllerutil.OperationResultCreated {
		r.events.Eventf(w, child, corev1.EventTypeNormal, "Made", "Create", "made ConfigMap %s", child.Name)
	}
	before := w.Status
	w.Status.Build = *build
	if w.Spec.Source != "" {
		var secret corev1.Secret
		if err := r.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Spec.Source}, &secret); client.IgnoreNotFound(err) != nil {
			return result, err
		}
		w.Status.Copied = string(secret.Data["k"])
	}
	result, err = r.act(ctx, w)
	if err != nil || w.Status == before {
		return result, err
	}
	return result, r.Status().Update(ctx, w)
}
