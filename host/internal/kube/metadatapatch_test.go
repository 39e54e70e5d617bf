package kube

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAMetadataPatchAddsAndNeverRemoves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() map[string]string {
		keys, values := []string{"a", "example.com/b", "c~1", "d.e"}, []string{"", "x", `"`}
		entries := map[string]string{}
		for range random.IntN(4) {
			entries[keys[random.IntN(len(keys))]] = values[random.IntN(len(values))]
		}
		return entries
	}
	for range 500 {
		before := metav1.ObjectMeta{Labels: some(), Annotations: some()}
		body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: before})
		if err != nil {
			t.Fatal(err)
		}
		wanted, want := Metadata{Labels: some(), Annotations: some()}, before.DeepCopy()
		maps.Copy(want.Labels, wanted.Labels)
		maps.Copy(want.Annotations, wanted.Annotations)
		isSame := func(meta metav1.ObjectMeta) bool {
			return maps.Equal(meta.Labels, want.Labels) && maps.Equal(meta.Annotations, want.Annotations)
		}

		patch := MetadataPatch(&Object{Body: body}, wanted)
		if (patch == nil) != isSame(before) {
			t.Fatalf("for %s and %v the patch is %v", body, wanted, patch)
		}
		if patch == nil {
			continue
		}
		patched, err := patch.ApplyTo(body)
		var after metav1.PartialObjectMetadata
		if err != nil || json.Unmarshal(patched, &after) != nil || !isSame(after.ObjectMeta) {
			t.Fatalf("%s with %v has become %s: %v", body, wanted, patched, err)
		}
	}
}
