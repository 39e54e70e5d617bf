package cache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stagehost/stagehost/host/internal/kube"
)

func TestAnIndexGivesWhatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	w := newWatch(Key{}, nil, func() {})
	_ = w.Replace(nil, "0")
	for version := 1; version < 3000; version++ {
		field := random.IntN(maxFieldIndexes + 4)
		const format = `{"metadata":{"name":"%d","resourceVersion":"%d"},"f%d":[%d,%d]}`
		object, err := kube.ParseObject(kube.Resource{}, fmt.Appendf(nil, format, random.IntN(20), version, field, random.IntN(3), random.IntN(3)))
		if err != nil {
			t.Fatal(err)
		}
		[]func(any) error{w.Update, w.Update, w.Delete}[random.IntN(3)](object) //nolint:errcheck // they never fail

		selector, _ := kube.ParseFieldSelector(fmt.Sprint("f", field, "=", []string{"", "0", "1"}[random.IntN(3)]))
		all, _ := w.read(t.Context(), nil, Interest{})
		want := slices.DeleteFunc(all, func(o *kube.Object) bool { return !selector.Matches(o) })
		if got, _ := w.read(t.Context(), nil, Interest{Fields: selector}); !slices.Equal(got, want) {
			t.Fatalf("%v gives %v, want %v", selector, got, want)
		}
		if looked := slices.Collect(w.candidates(selector)); w.fieldIndexes[selector[0].Field] != nil && len(looked) != len(want) {
			t.Fatalf("%v looks at %v for %v", selector, looked, want)
		}
	}
	if len(w.fieldIndexes) != maxFieldIndexes {
		t.Errorf("there are %d indexes", len(w.fieldIndexes))
	}
}
