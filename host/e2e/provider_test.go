package e2e

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/providers/single"

	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/fleet"
)

var quietManager = manager.Options{Metrics: server.Options{BindAddress: "0"}, Logger: logr.Discard(), Controller: config.Controller{SkipNameValidation: new(true)}}

// background runs until the test ends.
func (e *env) background(run func(context.Context) error) {
	done := make(chan error)
	go func() { done <- run(e.Context()) }()
	e.Cleanup(func() {
		if err := <-done; err != nil {
			e.Error(err)
		}
	})
}

type awareFunc func(context.Context) error

func (f awareFunc) Engage(ctx context.Context, _ multicluster.ClusterName, _ cluster.Cluster) error {
	return f(ctx)
}

func TestTheFleetServesAMulticlusterManager(t *testing.T) {
	e := newEnv(t)
	early, late := e.workload("early"), e.workload("late")
	f, err := fleet.New(fleet.Options{Source: fleet.Secrets})
	e.must(err)
	mgr, err := mcmanager.New(e.cluster.Config, f, quietManager)
	e.must(err)
	var seen sync.Map
	e.must(errors.Join(f.SetupWithManager(mgr.GetLocalManager()), mcbuilder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(
		mcreconcile.Func(func(_ context.Context, request mcreconcile.Request) (reconcile.Result, error) {
			seen.Store(request.ClusterName.String()+" "+request.Name, nil)
			return reconcile.Result{}, nil
		}))))
	e.background(mgr.Start)
	isReconciled := func(w workload, name string) {
		t.Helper()
		w.create(e.configMap(name), obj{"data": obj{"k": e.ns + name}})
		e.until(func() error {
			_, found := seen.Load(w.name + " " + name)
			return unless(found, "%s was not reconciled in %s", name, w.name)
		})
	}
	isIndexed := func(w workload, list client.ObjectList, value string, count func() int) {
		t.Helper()
		e.until(func() error {
			engaged, err := f.Get(e.Context(), multicluster.ClusterName(w.name))
			if err == nil {
				err = engaged.GetCache().List(e.Context(), list, client.MatchingFields{"k": value})
			}
			return errors.Join(err, unless(count() == 1, "%s has %d", w.name, count()))
		})
	}
	e.enrol(early)
	isReconciled(early, "first")

	// A component that blocks, or fails at first, affects no other.
	var tries atomic.Int32
	e.background(func(ctx context.Context) error {
		return f.Start(ctx, awareFunc(func(ctx context.Context) error {
			if tries.Add(1) > 1 {
				<-ctx.Done()
			}
			return errors.New("not now")
		}))
	})
	byValue := func(o client.Object) []string { return []string{o.(*corev1.ConfigMap).Data["k"]} }
	e.must(f.IndexField(e.Context(), &corev1.ConfigMap{}, "k", byValue))
	e.must(unless(f.IndexField(e.Context(), &corev1.ConfigMap{}, "k", byValue) != nil, "an index was taken twice"))
	e.must(f.IndexField(e.Context(), e.thing("").empty(), "k", func(o client.Object) []string { return []string{o.GetName()} })) // no cluster has the kind yet
	e.enrol(late)
	isReconciled(late, "first")
	var list corev1.ConfigMapList
	for _, w := range []workload{early, late} {
		isIndexed(w, &list, e.ns+"first", func() int { return len(list.Items) })
	}
	late.createJSON(encode(e.definition("Thing")))
	late.create(e.thing("a"), nil)
	things := &unstructured.UnstructuredList{Object: obj{"apiVersion": e.group + "/v1", "kind": "ThingList"}}
	isIndexed(late, things, "a", func() int { return len(things.Items) })

	old, _ := f.Get(e.Context(), multicluster.ClusterName(early.name))
	e.patch(early.source, early.credential(e.ns))
	e.until(func() error {
		now, err := f.Get(e.Context(), multicluster.ClusterName(early.name))
		e.must(err)
		return unless(now != old && tries.Load() > 2, "it has not rotated")
	})
	isReconciled(early, "second")
	isIndexed(early, &list, e.ns+"second", func() int { return len(list.Items) })

	e.delete(late.source)
	e.until(func() error {
		_, err := f.Get(e.Context(), multicluster.ClusterName(late.name))
		return unless(errors.Is(err, multicluster.ErrClusterNotFound), "got %v", err)
	})
}

func TestAnEmbeddedHostTakesAnyProvider(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"as an option", "from a multicluster manager"} {
		t.Run(how, func(t *testing.T) {
			e := newEnv(t)
			e.slow = true
			w := e.workload("one")
			engaged, err := cluster.New(w.cluster.Config)
			e.must(err)
			provider, options := single.New(multicluster.ClusterName(w.name), engaged), host.Options{PluginDir: e.dir, CacheDir: e.cacheDir}
			mgr, err := mcmanager.New(e.cluster.Config, provider, quietManager)
			e.must(err)
			if how == "as an option" {
				options.Fleet = provider
			}
			h, err := host.New(options)
			e.must(err)
			if e.drop(e.reaching()); options.Fleet != nil {
				e.must(h.SetupWithManager(mgr.GetLocalManager()))
				e.background(mgr.GetLocalManager().Start)
			} else {
				e.must(h.SetupWithMultiClusterManager(mgr))
				e.background(mgr.Start)
			}
			a := e.scripted("a", script{"make": {applyWith(in(w.name, obj{}), data(e.configMap("child"), "v"))}})
			e.gets(a, ready, "True", "status.saved.clusters.#.name", `["`+w.name+`"]`)
			w.has(e.configMap("child"))
		})
	}
}
