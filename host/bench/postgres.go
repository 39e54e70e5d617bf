package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stagehost/stagehost/host/bench/guest/query/work"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

func (b *bench) postgres() {
	const rounds = 41
	programs := os.Getenv("STAGEHOST_PEERS")
	if programs == "" {
		line("skipped", "STAGEHOST_PEERS does not name a directory with postgres")
		return
	}
	w := b.newWorld(false)
	defer w.close()
	methods, servers := []string{"scram-sha-256", "password"}, map[string]*testenv.Postgres{}
	var flags []string
	for _, method := range methods {
		servers[method] = get(testenv.StartPostgres(b.ctx, programs, method, "password"))
		defer servers[method].Stop()
		flags = append(flags, "--connect-to="+method+".default.svc:5432="+servers[method].Address)
	}
	w.drop("query.wasm", get(testenv.Guest{Package: "host/bench/guest/query", AsProject: true}.Build(b.ctx)))
	w.startHost("Plugin is ready", flags...)

	for _, method := range methods {
		results := alternate(rounds,
			func() time.Duration { return w.queryInAPass(method + ".default.svc:5432") },
			func() time.Duration { return get(work.Query(b.ctx, servers[method].Address, nil)) },
		)
		line("connect by "+method+", 10 queries, plugin", "%s", results[0])
		line("the same, natively", "%s", results[1])
		ratio := results[0].over(results[1])
		target("at most 3x", ratio <= 3, "%.2fx", ratio)
	}
}

// queryInAPass returns the time that the guest has measured.
func (w *world) queryInAPass(address string) time.Duration {
	created := get(w.bundles.Create(w.ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": group + "/v1", "kind": "Bundle00", "metadata": map[string]any{"generateName": "q"}, "spec": map[string]any{"value": address},
	}}, metav1.CreateOptions{}))
	changes := get(w.bundles.Watch(w.ctx, metav1.ListOptions{ResourceVersion: created.GetResourceVersion()}))
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if status := event.Object.(*unstructured.Unstructured).Object["status"]; status != nil {
			text, _ := status.(map[string]any)["build"].(string)
			took, err := time.ParseDuration(text)
			if err != nil {
				must(fmt.Errorf("the pass ended with %v", status))
			}
			return took
		}
	}
	must(errors.New("the watch has ended"))
	return 0
}
