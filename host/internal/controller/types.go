package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// providerTypes keeps a ProviderType and a runner for each type that a plugin provides, and tells plugins how
// their types fare.
type providerTypes struct {
	*Controller
	loop    *loop[plugin.TypeKey]
	records records[v1alpha1.ProviderType, *v1alpha1.ProviderType]
	// releases counts the changes of plugins that may have ended a hold on children.
	releases atomic.Uint64

	mu     sync.Mutex
	states map[plugin.TypeKey]*typeState
}

// typeState is one type between reconciles. The lock of providerTypes guards it.
type typeState struct {
	// awaited holds the plugins that have changed since the type was last reconciled, each with a count of changes.
	awaited map[string]int
	// name is that of its ProviderType.
	name string
	// server is nil while the type is not served. It was started with service.
	server  server
	service service
	// involved holds the plugins that provide or extend the type, each with its problem or nil.
	involved map[string]*health
	// starting is set while the type waits for a plugin to load.
	starting bool
	// status is as last stored, to store again if the ProviderType is deleted while the type serves.
	status v1alpha1.ProviderTypeStatus
	// idleReported is the last report of why the type does not serve. It is made once, as for an absent plugin.
	idleReported health
	// claimed stands for the plan that was last stored, and claimedAt is when.
	claimed   string
	claimedAt time.Time
}

func newProviderTypes(c *Controller) *providerTypes {
	t := &providerTypes{Controller: c, loop: newLoop[plugin.TypeKey]("stagehost-providertypes", c.log), states: map[plugin.TypeKey]*typeState{}}
	t.records.log = c.log
	return t
}

// keyOfRecord returns the type that a ProviderType stands for. One that was made ahead of its plugin has none yet.
func keyOfRecord(record *v1alpha1.ProviderType) (plugin.TypeKey, bool) {
	if b := record.Spec.Binding; b != nil {
		return plugin.KeyOf(b.APIVersion, b.Kind, b.Provider), true
	}
	return plugin.KeyOf(record.Status.APIVersion, record.Status.Kind, record.Status.Provider), record.Status.Kind != ""
}

func (t *providerTypes) recordChanged(old, current *v1alpha1.ProviderType) {
	for _, record := range []*v1alpha1.ProviderType{old, current} {
		if record == nil {
			continue
		}
		if key, known := keyOfRecord(record); known {
			t.loop.enqueue(key)
		}
	}
}

// recordedFor returns the types whose ProviderType names a plugin.
func (t *providerTypes) recordedFor(pluginName string) (keys []plugin.TypeKey) {
	for _, record := range t.records.all() {
		named := record.Status.Plugin == pluginName || record.Spec.Binding != nil && record.Spec.Binding.Plugin == pluginName ||
			slices.ContainsFunc(record.Status.Members, func(m v1alpha1.Member) bool { return m.Plugin == pluginName }) ||
			hadPart(record.Status.Plugins, pluginName)
		if key, known := keyOfRecord(record); known && named {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *providerTypes) state(key plugin.TypeKey) *typeState {
	if t.states[key] == nil {
		t.states[key] = &typeState{awaited: map[string]int{}}
	}
	return t.states[key]
}

// pluginChanged queues the types that a plugin had or now has a part in.
func (t *providerTypes) pluginChanged(pluginName string, after *plugin.Serving) {
	keys := t.recordedFor(pluginName)
	var versions []*plugin.Version
	if after != nil {
		versions = after.Versions()
	}
	for _, v := range versions {
		for _, entry := range v.Provides {
			if entry.Kind != "" {
				keys = append(keys, plugin.KeyOf(entry.APIVersion, entry.Kind, entry.Name))
			}
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	released := after == nil || !after.OnTrial
	if released {
		t.releases.Add(1)
	}
	for key, state := range t.states {
		_, involved := state.involved[pluginName]
		if involved || slices.ContainsFunc(versions, func(v *plugin.Version) bool { return len(v.ExtensionsOf(key)) > 0 }) {
			keys = append(keys, key)
		}
		if released && state.server != nil {
			for _, r := range state.server.runners() {
				r.wakeHeld()
			}
		}
	}
	for _, key := range keys {
		t.state(key).awaited[pluginName]++
		t.loop.enqueue(key)
	}
}

// problemOf returns the first thing wrong with a plugin's types. It is not settled while any has yet to see the
// plugin's last change.
func (t *providerTypes) problemOf(pluginName string, serving *plugin.Serving) (problem *health, settled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var problems []*health
	served := map[schema.GroupKind][]string{}
	for key, state := range t.states {
		if state.awaited[pluginName] > 0 {
			return nil, false
		}
		if found := state.involved[pluginName]; found != nil {
			problems = append(problems, found)
		}
		if state.server != nil {
			served[key.GroupKind] = append(served[key.GroupKind], key.Provider)
		}
	}
	if len(problems) > 0 {
		return slices.MinFunc(problems, func(a, b *health) int { return cmp.Compare(a.message, b.message) }), true
	}
	if serving.Current == nil {
		return nil, true
	}
	for _, entry := range serving.Current.Extends {
		kind := schema.GroupKind{Group: entry.Group, Kind: entry.Kind}
		if providers := served[kind]; len(providers) == 0 || entry.Provider != "" && !slices.Contains(providers, entry.Provider) {
			what := strings.TrimSpace(kind.String() + " " + entry.Provider)
			return &health{reason: reasonWaitingForProvider, message: fmt.Sprintf("no plugin serves %s, which it extends", what)}, true
		}
	}
	return nil, true
}

// begin returns a copy of a type's state for one reconcile.
func (t *providerTypes) begin(key plugin.TypeKey) typeState {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := *t.state(key)
	state.awaited = maps.Clone(state.awaited)
	return state
}

// end stores a reconcile's state, and wakes the plugins that it has news for.
func (t *providerTypes) end(key plugin.TypeKey, next typeState, unused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state(key)
	for pluginName, seen := range next.awaited {
		if state.awaited[pluginName] -= seen; state.awaited[pluginName] == 0 {
			delete(state.awaited, pluginName)
		}
		t.plugins.loop.enqueue(pluginName)
	}
	sameProblem := func(a, b *health) bool { return a == b || a != nil && b != nil && *a == *b }
	if state.server != next.server || !maps.EqualFunc(state.involved, next.involved, sameProblem) {
		for _, obj := range slices.AppendSeq(slices.Collect(maps.Keys(state.involved)), maps.Keys(next.involved)) {
			t.plugins.loop.enqueue(obj)
		}
	}
	next.awaited = state.awaited
	if *state = next; unused && len(state.awaited) == 0 {
		delete(t.states, key)
	}
}

func (t *providerTypes) stopAll() {
	t.mu.Lock()
	states := slices.Collect(maps.Values(t.states))
	t.mu.Unlock()
	for _, state := range states {
		if state.server != nil {
			state.server.stop()
		}
	}
}
