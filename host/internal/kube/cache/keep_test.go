package cache

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/kube"
)

var onDemand = Key{Scope: kube.Scope{OnDemand: true}}

func parsed(t *testing.T, name string, version int, metadata, rest string) *kube.Object {
	t.Helper()
	const format = `{"metadata":{"name":%q,"uid":%[1]q,"resourceVersion":"%d"%s}%s}`
	object, err := kube.ParseObject(kube.Resource{}, fmt.Appendf(nil, format, name, version, metadata, rest))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestOnlyWhatIsReadOrAppliedIsKeptWhole(t *testing.T) {
	w := newWatch(onDemand, nil, func() {})
	_ = w.Replace(nil, "1")
	tracker := &Tracker{wake: func() {}}
	byName := Interest{Key: types.NamespacedName{Name: "named"}}
	byLabel := Interest{Selector: labels.SelectorFromSet(labels.Set{"pick": "me"})}
	_, _ = w.read(t.Context(), tracker, byName)
	_, _ = w.read(t.Context(), tracker, byLabel)
	const annotations = `,"annotations":{"note":"x","stagehost.dev/mark":"y"}`
	for name, metadata := range map[string]string{
		"named": "", "listed": `,"labels":{"pick":"me"}`, "child": `,"labels":{"stagehost.dev/parent":"p"}`, "other": `,"labels":{"pick":"no"}`,
	} {
		_ = w.Update(parsed(t, name, 2, metadata+annotations, ""))
	}
	check := func(when, want string) {
		t.Helper()
		all, _ := w.read(t.Context(), nil, Interest{})
		var got string
		for _, o := range all {
			got += fmt.Sprintf("%s:%t:%d ", o.Name, o.Body != nil, len(o.Annotations))
		}
		if got != want {
			t.Errorf("%s the cache has %s, want %s", when, got, want)
		}
	}
	w.sweep()
	check("while they are read", "child:true:2 listed:true:2 named:true:2 other:false:1 ")
	w.forget(tracker, map[topic]struct{}{byName.topic(): {}, byLabel.topic(): {}})
	w.sweep()
	check("afterwards", "child:true:2 listed:false:1 named:false:1 other:false:1 ")
}

func TestASecretsDataIsNotKeptInItsLastAppliedAnnotation(t *testing.T) {
	w := newWatch(Key{Resource: kube.Secrets}, nil, func() {})
	secret := parsed(t, "a", 2, `,"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"hunter2","note":"x"}`, "")
	_ = w.Replace([]any{secret.WithoutBody()}, "2")
	if got := fmt.Sprint(w.objects[secret.Key()].object.Annotations); got != "map[note:x]" {
		t.Errorf("it has annotations %s", got)
	}
}

// Whatever happens, the budget counts just what the watch holds, and bodies stay within their share.
func TestAWatchKeepsItsAccounts(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 3))
		memory := budget.New(16 << 10)
		w := newWatch(onDemand, memory, func() {})
		_ = w.Replace(nil, "1")
		for version := 2; version < 200; version++ {
			metadata := []string{"", `,"labels":{"stagehost.dev/parent":"p"}`}[random.IntN(2)]
			object := parsed(t, fmt.Sprint(random.IntN(12)), version, metadata, `,"a":"`+strings.Repeat("x", random.IntN(1500))+`"`)
			switch random.IntN(12) {
			case 0:
				_ = w.Delete(object)
			case 1:
				_ = w.Replace([]any{object}, object.ResourceVersion)
			case 2:
				w.sweep()
			case 3, 4:
				w.learn(object)
			default:
				_ = w.Update(object)
			}
			var metadataSize, bodies int64
			for _, e := range w.objects {
				metadataSize += e.object.Size().Metadata
				bodies += e.object.Size().Body
			}
			if memory.Used() != metadataSize+bodies || bodies > 4<<10 {
				t.Fatalf("seed %d: %d is counted for %d and %d", seed, memory.Used(), metadataSize, bodies)
			}
		}
		w.settleAccounts()
		w.learn(parsed(t, "late", 300, "", ""))
		if memory.Used() != 0 {
			t.Fatalf("seed %d: a stopped watch holds %d", seed, memory.Used())
		}
	}
}

func TestWhichChangesWakeOneWhoLooksOnlyAtWhatIsApplied(t *testing.T) {
	owns := func(manager, operation, fields string) string {
		return fmt.Sprintf(`{"manager":%q,"operation":%q,"fieldsV1":%s}`, manager, operation, fields)
	}
	applied := owns(kube.FieldManager, "Apply", `{"f:data":{"f:a":{}}}`)
	managed := func(entries ...string) string { return `,"managedFields":[` + strings.Join(entries, ",") + `]` }
	for name, c := range map[string]struct {
		metadata string
		wakes    bool
	}{
		"a label":             {`,"labels":{"a":"b"}` + managed(applied, owns("other", "Update", `{"f:metadata":{}}`)), false},
		"another's status":    {managed(applied, owns("other", "Update", `{"f:status":{}}`)), false},
		"a field is taken":    {managed(owns(kube.FieldManager, "Apply", `{"f:data":{}}`)), true},
		"no managers":         {"", true},
		"another's field":     {managed(applied, owns("other", "Apply", `{"f:data":{}}`)), true},
		"a mark":              {`,"annotations":{"stagehost.dev/lifecycle":"left"}` + managed(applied), true},
		"an owner":            {`,"ownerReferences":[{"uid":"x"}]` + managed(applied), true},
		"it is being deleted": {`,"deletionTimestamp":"2026-01-01T00:00:00Z"` + managed(applied), true},
	} {
		w := newWatch(Key{}, nil, func() {})
		before := parsed(t, "a", 2, managed(applied), "")
		_ = w.Replace([]any{before}, "2")
		var woken, readerWoken bool
		applier, reader := &Tracker{wake: func() { woken = true }}, &Tracker{wake: func() { readerWoken = true }}
		_, _ = w.read(t.Context(), applier, Interest{Key: before.Key(), OnlyApplied: true})
		for _, onlyApplied := range []bool{true, false, true} {
			_, _ = w.read(t.Context(), reader, Interest{Key: before.Key(), OnlyApplied: onlyApplied})
		}
		rest := map[string]string{"another's status": `,"status":{"a":1}`, "another's field": `,"data":{"a":1}`}[name]
		_ = w.Update(parsed(t, "a", 3, c.metadata, rest))
		if woken != c.wakes || !readerWoken {
			t.Errorf("%s wakes the applier: %t, and a reader: %t", name, woken, readerWoken)
		}
	}
}

func TestALaterWatchDoesNotPutOneThatServesOverItsBudget(t *testing.T) {
	const mi = 1 << 20
	memory := budget.New(1024 * mi)
	serving, later := newWatch(Key{}, memory, func() {}), newWatch(onDemand, memory, func() {})
	serving.metadata.Add(200 * mi)
	later.metadata.Add(later.metadata.Room())
	serving.metadata.Add(10 * mi)
	if err := serving.checkBudget(serving.metadata.Held(), false); err != nil || later.checkBudget(later.metadata.Held(), true) == nil {
		t.Errorf("the first has %v, and the later %v", err, later.checkBudget(later.metadata.Held(), true))
	}
	serving.metadata.Add(50 * mi)
	if serving.checkBudget(serving.metadata.Held(), false) == nil {
		t.Error("the first may grow for ever")
	}
}

func TestAWatchThatOutgrewItsBudgetListsAgainOnceThereIsLess(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"metadata":{"resourceVersion":"2"},"items":[{"metadata":{"name":"left","uid":"u","resourceVersion":"1"}}]}`)
	}))
	defer server.Close()
	connection, err := kube.Connect(&rest.Config{Host: server.URL}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	w := newWatch(Key{}, budget.New(16<<20), func() {})
	_ = w.Replace(nil, "1")
	w.metadata.Add(w.metadata.Ceiling() + 1)
	configMaps := kube.Resource{Version: "v1", Kind: "ConfigMap", Plural: "configmaps"}
	objects, _, err := w.collect(t.Context(), connection.As(kube.Host), kube.Collection{Resource: configMaps})
	if len(objects) != 1 || err != nil {
		t.Errorf("listed %d objects, and %v", len(objects), err)
	}
}
