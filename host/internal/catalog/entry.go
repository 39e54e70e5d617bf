package catalog

import (
	"maps"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/source"
)

// History is a [rollout.Record] as a Plugin stores it.
type History struct {
	Serving       *v1alpha1.Revision
	LastGood      *v1alpha1.Revision
	RolledBack    *v1alpha1.Rollback
	UsedApprovals []string
}

// HistoryOf returns what a shard has on record.
func HistoryOf(status v1alpha1.ShardStatus) History {
	return History{Serving: status.Serving, LastGood: status.LastGood, RolledBack: status.RolledBack, UsedApprovals: status.UsedApprovals}
}

func (h History) record() rollout.Record {
	record := rollout.Record{Serving: plugin.RolloutKey(h.Serving), LastGood: plugin.RolloutKey(h.LastGood), UsedApprovals: h.UsedApprovals}
	if h.RolledBack != nil {
		record.RolledBack, record.Cause = plugin.RolloutKey(&h.RolledBack.Revision), h.RolledBack.Cause
	}
	return record
}

// entry is what the catalog has of one plugin. Only calls for that plugin touch it, apart from the fields that the
// catalog's lock guards.
type entry struct {
	state rollout.State
	// revisions has each version that the state names, and loaded those of them that can run.
	revisions map[rollout.Version]*v1alpha1.Revision
	loaded    map[rollout.Version]*plugin.Version
	// restored stands for the rights and the offer under which the versions on record were last looked for.
	restored string

	// home is the plugin's place in the store.
	home        string
	savedBefore []string // digests

	// The catalog's lock guards these.
	pinned    []*plugin.Artifact
	restoring map[string]*restoration // by digest
	served    bool
}

func newEntry(history History) *entry {
	e := &entry{
		state:     rollout.State{Record: history.record()},
		revisions: map[rollout.Version]*v1alpha1.Revision{},
		loaded:    map[rollout.Version]*plugin.Version{},
		served:    history.LastGood != nil || history.Serving != nil,
	}
	remember := func(revision *v1alpha1.Revision) {
		if revision != nil {
			revision = revision.DeepCopy()
			revision.Source = source.WithoutQuery(revision.Source)
			e.revisions[plugin.RolloutKey(revision)] = revision
		}
	}
	if history.RolledBack != nil {
		remember(&history.RolledBack.Revision)
	}
	remember(history.Serving)
	remember(history.LastGood)
	return e
}

func (e *entry) hasServed() bool { return e != nil && e.served }

func (e *entry) add(v *plugin.Version) {
	e.loaded[v.Key] = v
	e.revisions[v.Key] = &v.Revision
}

// dropUnused forgets the versions that the state no longer names.
func (e *entry) dropUnused() {
	mayServe := func(key rollout.Version) bool { return key == e.state.Serving || key == e.state.LastGood }
	maps.DeleteFunc(e.loaded, func(key rollout.Version, _ *plugin.Version) bool { return !mayServe(key) })
	maps.DeleteFunc(e.revisions, func(key rollout.Version, _ *v1alpha1.Revision) bool {
		return !mayServe(key) && key != e.state.RolledBack
	})
}

func (e *entry) history() History {
	history := History{Serving: e.revisions[e.state.Serving], LastGood: e.revisions[e.state.LastGood], UsedApprovals: e.state.UsedApprovals}
	if rolledBack := e.revisions[e.state.RolledBack]; rolledBack != nil {
		history.RolledBack = &v1alpha1.Rollback{Revision: *rolledBack, Cause: e.state.Cause}
	}
	return history
}
