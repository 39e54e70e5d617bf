package reconcile

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

func TestStepFor(t *testing.T) {
	for name, c := range map[string]struct {
		facts objectFacts
		want  step
	}{
		"selected":                    {objectFacts{isSelected: true}, stepReconcile},
		"throttled":                   {objectFacts{isSelected: true, isThrottled: true}, stepPutOff},
		"never selected":              {objectFacts{}, stepForget},
		"has left the selector":       {objectFacts{wasServed: true}, stepDelete},
		"left out by a trial":         {objectFacts{wasServed: true, mayBeSelectedAgain: true}, stepHold},
		"deleted, with no finalizer":  {objectFacts{isSelected: true, isDeleting: true}, stepForget},
		"deleted while throttled":     {objectFacts{isSelected: true, isDeleting: true, hasFinalizer: true, isThrottled: true}, stepDelete},
		"deleted while left out":      {objectFacts{wasServed: true, mayBeSelectedAgain: true, isDeleting: true, hasFinalizer: true}, stepDelete},
		"deleted, and another's only": {objectFacts{isDeleting: true, hasFinalizer: true}, stepForget},
	} {
		if got := stepFor(c.facts); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

func TestPolicyOf(t *testing.T) {
	for name, c := range map[string]struct {
		annotation                           string
		watch                                kube.OrphanWatch
		notDeleted, sawOrphan, sawForeground bool
		want                                 deletionPolicy
	}{
		"a plain delete":              {watch: kube.Watching, want: policyDelete},
		"just restored":               {watch: kube.NeverServed, want: policyDelete},
		"annotated":                   {annotation: "orphan", watch: kube.Watching, want: policyOrphan},
		"mistyped":                    {annotation: "Orphan", watch: kube.Watching, want: policyUnknown},
		"mistyped, and only left out": {annotation: "retain", notDeleted: true, want: policyUnknown},
		"only left out":               {watch: kube.Tripped, notDeleted: true, want: policyDelete},
		"--cascade=orphan, seen":      {sawOrphan: true, want: policyOrphan},
		"--cascade=orphan, unseen":    {annotation: "delete", watch: kube.Tripped, want: policyOrphan},
		"--cascade=foreground":        {sawForeground: true, want: policyDelete},
		"served by the first release": {want: policyUnknown},
		"that, and then told":         {annotation: "delete", want: policyDelete},
	} {
		object := &kube.Object{Managers: kube.Managers{OrphanWatch: c.watch}}
		object.Annotations = map[string]string{annotationDeletionPolicy: c.annotation}
		if !c.notDeleted {
			object.DeletionTimestamp = &metav1.Time{}
		}
		if got := policyOf(object, c.sawOrphan, c.sawForeground); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestDelays(t *testing.T) {
	const ms = time.Millisecond
	failed, atOnce := pipeline.Next{Backoff: true}, pipeline.Next{After: new(time.Duration(0))}
	for name, c := range map[string]struct {
		passes []pipeline.Next
		want   time.Duration
	}{
		"done":                  {[]pipeline.Next{{}}, 0},
		"failures double":       {slices.Repeat([]pipeline.Next{failed}, 3), 200 * ms},
		"up to a cap":           {slices.Repeat([]pipeline.Next{failed}, 100), 5 * time.Minute},
		"a success resets that": {[]pipeline.Next{failed, failed, {}, failed}, 50 * ms},
		"the sooner wins":       {[]pipeline.Next{{Backoff: true, After: new(10 * ms)}}, 10 * ms},
		"at once slows down":    {slices.Repeat([]pipeline.Next{atOnce}, 100), time.Second},
	} {
		var state ObjectState
		var got time.Duration
		for _, next := range c.passes {
			got = state.delay(next)
		}
		if got < c.want || got > c.want+c.want/10 {
			t.Errorf("%s: got %s, want %s and at most a tenth more", name, got, c.want)
		}
	}
}

func TestChurnRunsDryOnceAndRefills(t *testing.T) {
	now, bucket := time.Now(), churn{burst: 3}
	got := []bool{bucket.spend(now), bucket.spend(now), bucket.spend(now), bucket.spend(now)}
	if !slices.Equal(got, []bool{false, false, true, false}) || bucket.wait(now) != 2*churnInterval || bucket.wait(now.Add(time.Minute)) != 0 {
		t.Errorf("it ran dry at %v, and waits %s", got, bucket.wait(now))
	}
}

func TestConditionOwners(t *testing.T) {
	known := []v1alpha1.ConditionOwner{{Type: "Scanned", Plugin: "gone"}, {Type: "Shared", Plugin: "gone"}}
	added := newOwners(known, map[string]string{"Own": "provider", "Shared": "provider", "New": "other", "Scanned": "gone"}, "provider")
	if want := []v1alpha1.ConditionOwner{{Type: "New", Plugin: "other"}, {Type: "Shared", Plugin: "provider"}}; !slices.Equal(added, want) {
		t.Errorf("added %v, want %v", added, want)
	}
	if got := abandoned(append(known, added...), func(name string) bool { return name == "gone" }); !got.Equal(sets.New("Scanned")) {
		t.Errorf("%v are abandoned", got)
	}
	flood := map[string]string{}
	for i := range 100 {
		flood[fmt.Sprint("T", i)] = "gone"
	}
	if got := len(newOwners(known, flood, "provider")) + len(known); got != maxOwnedConditions {
		t.Errorf("one plugin has %d types on record", got)
	}
}
