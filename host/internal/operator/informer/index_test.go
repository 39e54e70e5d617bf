package informer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// Whatever the order of changes and of the guest's answers, late ones too, a query misses no object and is wrong about none.
func TestAnIndexIsNeverStale(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	i := &Informer{versions: map[types.NamespacedName]string{}, indexes: map[string]*index{}}
	values := map[types.NamespacedName]string{}
	var answers []wire.Indexed
	var found int
	for version := range 5000 {
		object := &kube.Object{}
		object.Name, object.ResourceVersion = fmt.Sprint(random.IntN(8)), fmt.Sprint(version)
		if random.IntN(5) == 0 {
			delete(values, object.Key())
			i.changed(cache.Change{Old: object})
		} else {
			values[object.Key()] = fmt.Sprint(random.IntN(3))
			i.changed(cache.Change{New: object})
			answers = append(answers, wire.Indexed{Key: wire.Key(object.Key()), ResourceVersion: object.ResourceVersion, Values: []string{values[object.Key()]}})
		}
		read := wire.Read{Index: "x", Value: "0"}
		if random.IntN(4) == 0 {
			random.Shuffle(len(answers), func(a, b int) { answers[a], answers[b] = answers[b], answers[a] })
			read.Indexed, answers = answers, nil
		}
		matching, unindexed, more, err := i.Query(read, 8)
		if more || err != nil {
			t.Fatal(more, err)
		}
		found += len(matching)
		for key, value := range values {
			if value == "0" && !slices.Contains(matching, key) && !slices.Contains(unindexed, key) {
				t.Fatalf("at version %d, %s is missed", version, key)
			}
		}
		if slices.ContainsFunc(matching, func(key types.NamespacedName) bool { return values[key] != "0" }) {
			t.Fatalf("at version %d, %v match, of %v", version, matching, values)
		}
	}
	if found == 0 {
		t.Error("no object was ever indexed")
	}
}
