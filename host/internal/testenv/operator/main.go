// Command operator is a plain controller-runtime operator, for the tests of stagehost import. It knows nothing of Stagehost.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2/textlogger"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const sourceIndex = "source"

var (
	build    = flag.String("build", "", "goes in each status; build xx crashes, and build rm deletes each child")
	greeting = os.Getenv("GREETING")
	absent   = flag.Bool("absent", false, "watch a kind that no cluster has")
	unfit    = flag.Bool("unfit", false, "do all that a plugin cannot")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(textlogger.NewLogger(textlogger.NewConfig()))
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	scheme := runtime.NewScheme()
	addWidgets(scheme)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &widget{}, sourceIndex, func(object client.Object) []string {
		return []string{object.(*widget).Spec.Source}
	})
	if err != nil {
		return err
	}
	r := &reconciler{Client: mgr.GetClient(), events: mgr.GetEventRecorder("widgets")}
	controller := ctrl.NewControllerManagedBy(mgr).
		For(&widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.readersOf))
	if *absent {
		controller = controller.Owns(&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "absent.test/v1", Kind: "Absent"}})
	}
	if *unfit {
		controller = controller.WatchesRawSource(source.Channel(make(chan event.GenericEvent), &handler.EnqueueRequestForObject{}))
		err = beUnfit(ctx, mgr)
	}
	err = errors.Join(err, controller.Complete(r))
	err = errors.Join(err, ctrl.NewWebhookManagedBy(mgr, &widget{}).WithDefaulter(admitter{}).WithValidator(admitter{}).Complete())
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func beUnfit(ctx context.Context, mgr ctrl.Manager) error {
	go func() {
		for range time.Tick(time.Millisecond) {
			fmt.Println("tick")
		}
	}()
	_ = mgr.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: "default", Name: "settings"}, &corev1.ConfigMap{})
	return mgr.Add(manager.RunnableFunc(sweep))
}

func sweep(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
