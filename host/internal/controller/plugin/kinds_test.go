package plugin

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

func TestSwappedKinds(t *testing.T) {
	providing := func(entries ...abi.Provides) *plugin.Description {
		d := &plugin.Description{CRDs: []crd.Shipped{{GroupKind: schema.GroupKind{Group: "a.test", Kind: "Shipped"}}}}
		d.Provides = entries
		return d
	}
	thing := abi.Provides{APIVersion: "a.test/v1", Kind: "Thing"}
	other := abi.Provides{APIVersion: "a.test/v1", Kind: "Other"}
	for name, c := range map[string]struct {
		wanted *plugin.Description
		added  string
	}{
		"the same":                 {providing(thing), ""},
		"one more kind":            {providing(thing, other), ""},
		"no kind":                  {providing(), ""},
		"another version":          {providing(abi.Provides{APIVersion: "a.test/v2", Kind: "Thing"}), ""},
		"another kind":             {providing(other), "a.test/v1 Other"},
		"another group":            {providing(abi.Provides{APIVersion: "b.test/v1", Kind: "Thing"}), "b.test/v1 Thing"},
		"a kind that it ships":     {providing(abi.Provides{APIVersion: "a.test/v1", Kind: "Shipped"}), ""},
		"a kind in other clusters": {providing(abi.Provides{APIVersion: "a.test/v1", Kind: "Other", Fleet: true}), ""},
		"a provider for bindings":  {providing(abi.Provides{Name: "generic"}), ""},
	} {
		dropped, added := swappedKinds(c.wanted, providing(thing))
		var got string
		for _, entry := range added {
			got += entry.APIVersion + " " + entry.Kind
		}
		if got != c.added || got != "" && dropped.Kind != "Thing" {
			t.Errorf("%s: %q takes the place of %q, want %q", name, got, dropped.Kind, c.added)
		}
	}
}
