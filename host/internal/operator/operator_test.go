package operator

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

func TestTheQueueDelaysAsAControllersOwnWould(t *testing.T) {
	key, now := types.NamespacedName{Name: "a"}, time.Now()
	rateLimited, later := wire.Item{Key: wire.Key(key), RateLimited: true}, wire.Item{Key: wire.Key(key), AfterMillis: 700}
	q := newQueue(&wire.Controller{BackoffMillis: []int64{5, 10, 20}})
	for i, step := range []struct {
		outcome abi.Outcome
		added   []wire.Item
		want    string
	}{
		{abi.OutcomeRetry, []wire.Item{rateLimited}, "5ms true"},
		{abi.OutcomeRetry, nil, "10ms true"}, // a crash
		{abi.OutcomeContinue, []wire.Item{rateLimited}, "20ms true"},
		{abi.OutcomeRetry, []wire.Item{rateLimited}, "20ms true"},
		{abi.OutcomeContinue, []wire.Item{later}, "700ms true"},
		{abi.OutcomeRetry, []wire.Item{later, rateLimited}, "5ms true"},
		{abi.OutcomeStop, nil, "0s false"},
		{abi.OutcomeContinue, nil, "0s false"},
	} {
		q.add(wire.Item{Key: wire.Key(key)}, now)
		if isDue, _ := q.Take(key, now); !isDue {
			t.Fatalf("step %d: an event has not made the key due", i)
		}
		q.Done(key, pipeline.Output{Outcome: step.outcome}, step.added, now)
		if got := fmt.Sprintln(q.Wait(key, now)); got != step.want+"\n" {
			t.Errorf("step %d: the wait is %s, want %s", i, got, step.want)
		}
		if isDue, last := q.Take(key, now); isDue || last.Outcome != step.outcome {
			t.Errorf("step %d: another pass finds it due (%t), or with outcome %s", i, isDue, last.Outcome)
		}
	}
	if len(q.entries) > 0 {
		t.Errorf("a key at rest is kept: %v", q.entries)
	}
}

func TestAnEventDuringAReconcileIsNotLost(t *testing.T) {
	key, now := types.NamespacedName{Name: "a"}, time.Now()
	q := newQueue(&wire.Controller{BackoffMillis: []int64{5}})
	q.add(wire.Item{Key: wire.Key(key)}, now)
	q.Take(key, now)
	q.add(wire.Item{Key: wire.Key(key)}, now)
	q.Done(key, pipeline.Output{Outcome: abi.OutcomeContinue}, []wire.Item{{Key: wire.Key(key), AfterMillis: 1e6}}, now)
	q.Forget(key, true)
	if isDue, _ := q.Take(key, now); !isDue {
		t.Error("the key is not due")
	}
}

func TestForAndOwns(t *testing.T) {
	ownedBy := func(apiVersion, name string, isController bool) *kube.Object {
		object := &kube.Object{}
		object.Namespace, object.Name = "ns", "child"
		object.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "Widget", Name: name, Controller: &isController}}
		return object
	}
	at := func(generation int64) *kube.Object {
		object := ownedBy("g/v1", "a", true)
		object.Generation = generation
		return object
	}
	onlyNew := wire.Source{Self: true, OnlyNewGenerations: true}
	owns := wire.Source{Owners: []wire.Owner{{Group: "g", Kind: "Widget", Namespaced: true, OnlyController: true}}}
	ownsAny := wire.Source{Owners: []wire.Owner{{Group: "g", Kind: "Widget"}}}
	for name, test := range map[string]struct {
		source wire.Source
		change cache.Change
		want   string
	}{
		"itself, once":        {wire.Source{Self: true}, cache.Change{Old: ownedBy("g/v1", "a", true), New: ownedBy("g/v1", "a", true)}, "ns/child "},
		"both owners":         {owns, cache.Change{Old: ownedBy("g/v1", "a", true), New: ownedBy("g/v2", "b", true)}, "ns/a ns/b "},
		"a deletion":          {owns, cache.Change{Old: ownedBy("g/v1", "a", true)}, "ns/a "},
		"another group":       {owns, cache.Change{New: ownedBy("other/v1", "a", true)}, ""},
		"not its controller":  {owns, cache.Change{New: ownedBy("g/v1", "a", false)}, ""},
		"with no namespace":   {ownsAny, cache.Change{New: ownedBy("g/v1", "a", false)}, "/a "},
		"a new generation":    {onlyNew, cache.Change{Old: at(1), New: at(2)}, "ns/child "},
		"the same generation": {onlyNew, cache.Change{Old: at(1), New: at(1)}, ""},
		"the last generation": {onlyNew, cache.Change{Old: at(1)}, "ns/child "},
		"from the first list": {owns, cache.Change{New: ownedBy("g/v1", "a", true), Initial: true}, "ns/a low "},
	} {
		var got string
		for _, item := range plainItems(test.source, test.change) {
			got += types.NamespacedName(item.Key).String() + " "
			if item.LowPriority {
				got += "low "
			}
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
