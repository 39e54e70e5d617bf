package childset

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/offline"
)

var configMaps = kube.Resource{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true}

// world is a parent in an offline cluster. It is the parent's inventory and its plugins.
type world struct {
	testing.TB
	cache    *cache.Cache
	parent   *kube.Object
	entries  []InventoryEntry
	unproven bool
}

func (w *world) Entries() []InventoryEntry                                   { return w.entries }
func (w *world) AddFinalizer(context.Context) error                          { return nil }
func (w *world) Identities() map[string]kube.Identity                        { return nil }
func (w *world) MayApply(kube.Resource) bool                                 { return true }
func (w *world) IsUnproven() bool                                            { return w.unproven }
func (w *world) LastGoodDeletes(context.Context, string, kube.ObjectID) bool { return false }

func (w *world) Record(_ context.Context, entries []InventoryEntry) error {
	w.entries = lists.Union(w.entries, entries...)
	return nil
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t}
	var err error
	w.cache, err = cache.New(t.Context(), offline.New().Config(), cache.Options{})
	w.must(err)
	host, _ := session.Open(w.cache, kube.Host)
	w.parent, err = host.Create(t.Context(), configMaps, "default", []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"parent"}}`))
	w.must(err)
	return w
}

// pass applies ConfigMaps with a value, prunes, and returns its writes.
func (w *world) pass(options abi.ApplyOptions, value string, names ...string) string {
	host, release := session.Open(w.cache, kube.Host)
	defer release()
	set := New(Parent{Session: host, Resource: configMaps, Object: w.parent}, w, w)
	application := Application{Author: Author{Plugin: "p", Phase: "make"}, Identity: kube.Host, Options: options}
	for _, name := range names {
		manifest, err := ParseManifest(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"k":%q}}`, name, value))
		w.must(err)
		ref := kube.Ref{Resource: configMaps, Key: types.NamespacedName{Namespace: "default", Name: name}, Scope: kube.Scope{Namespace: "default"}}
		application.Items = append(application.Items, &Item{manifest: manifest, Ref: ref, Entry: InventoryEntry{APIVersion: "v1", Kind: "ConfigMap"}})
	}
	w.must(set.Apply(w.Context(), application))
	w.must(set.Prune(w.Context(), func(Child) children.Pass { return children.Pass{} }))
	var done []string
	for _, item := range application.Items {
		if item.Err != nil {
			done = append(done, string(apierrors.ReasonForError(item.Err))+" "+item.Ref.Key.Name)
		}
	}
	for _, write := range host.Writes() {
		done = append(done, string(write.Verb)+" "+write.Ref.Key.Name)
	}
	slices.Sort(done)
	return strings.Join(done, ", ")
}

func TestTheSecondPass(t *testing.T) {
	var plain abi.ApplyOptions
	createOnly, retain := abi.ApplyOptions{CreateOnly: true}, abi.ApplyOptions{Retain: new(true)}
	for name, c := range map[string]struct {
		first, second abi.ApplyOptions
		value         string
		names         []string
		unproven      bool
		want          string
	}{
		"the same":                     {value: "1", names: []string{"a"}},
		"another value":                {value: "2", names: []string{"a"}, want: "change a"},
		"another name":                 {value: "1", names: []string{"b"}, want: "create b, delete a"},
		"another name, unproven":       {value: "1", names: []string{"b"}, unproven: true, want: "create b"},
		"createOnly":                   {first: createOnly, second: createOnly, value: "2", names: []string{"a"}},
		"createOnly dropped, unproven": {first: createOnly, second: plain, value: "2", names: []string{"a"}, unproven: true},
		"retained, and only marked":    {first: retain, want: "change a"},
		"twice in one call":            {value: "1", names: []string{"a", "a"}, want: "BadRequest a"},
		"its own parent":               {value: "1", names: []string{"a", "parent"}, want: "BadRequest parent"},
	} {
		w := newWorld(t)
		if got := w.pass(c.first, "1", "a"); got != "create a" {
			t.Fatalf("%s: the first pass does %q", name, got)
		}
		w.unproven = c.unproven
		if got := w.pass(c.second, c.value, c.names...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func BenchmarkAPassThatChangesNothing(b *testing.B) {
	w := newWorld(b)
	var names []string
	for i := range 100 {
		names = append(names, strconv.Itoa(i))
	}
	w.pass(abi.ApplyOptions{}, "1", names...)
	for b.Loop() {
		if got := w.pass(abi.ApplyOptions{}, "1", names...); got != "" {
			b.Fatal(got)
		}
	}
}
