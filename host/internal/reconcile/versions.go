package reconcile

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// versions compares the versions that a pass runs with how their rollouts stand now. It is the pass's [childset.Plugins].
type versions struct {
	now  Plugins
	plan *plan.Plan
	// assembly is nil if no version has a part.
	assembly *plan.Assembly
	// dryRun makes the pass again with other versions. isDryRun is set in that pass.
	dryRun   func(context.Context, *plan.Assembly) *dryRun
	isDryRun bool

	once              sync.Once
	lastGoodDeletions sets.Set[objectInCluster]
}

type objectInCluster struct {
	cluster string
	id      kube.ObjectID
}

func (v *versions) all() map[string]*plugin.Version {
	if v.assembly == nil {
		return nil
	}
	return v.assembly.Versions
}

func (v *versions) Identities() map[string]kube.Identity {
	identities := map[string]kube.Identity{}
	for name, version := range v.all() {
		identities[name] = version.Caller.Identity
	}
	return identities
}

func (v *versions) MayApply(resource kube.Resource) bool {
	for _, version := range v.all() {
		if version.Caller.Grants.MayApply(resource.Group, resource.Plural) {
			return true
		}
	}
	return v.assembly == nil
}

// unproven returns the plugins that run another version than their last good one.
func (v *versions) unproven() (names []string) {
	if v.isDryRun {
		return nil
	}
	for name, version := range v.all() {
		if v.now.Serving(name).IsUnproven(version) {
			names = append(names, name)
		}
	}
	return names
}

func (v *versions) IsUnproven() bool { return len(v.unproven()) > 0 }

func (v *versions) LastGoodDeletes(ctx context.Context, cluster string, object kube.ObjectID) bool {
	v.once.Do(func() {
		lastGood := v.plan.WithLastGood(v.assembly, v.unproven()...)
		if lastGood == nil {
			return
		}
		dry := v.dryRun(ctx, lastGood)
		if dry == nil {
			return
		}
		v.lastGoodDeletions = sets.New[objectInCluster]()
		for _, write := range dry.writes {
			if write.Verb == session.Deleted || write.Verb == session.Recreated {
				v.lastGoodDeletions.Insert(objectInCluster{write.Cluster, write.Ref.ID()})
			}
		}
	})
	return v.lastGoodDeletions.Has(objectInCluster{cluster, object})
}

// holdPruning reports whether any of the plugins has its pruning held.
func (v *versions) holdPruning() bool {
	for name, version := range v.all() {
		now := v.now.Serving(name)
		isSwapped := now != nil && now.Current != version // the pass must not prune what the new version applies
		if now.HoldsPruning() || isSwapped {
			return true
		}
	}
	return false
}

// isMissing reports whether a plugin that has children here is neither loaded nor deleted on purpose.
func (v *versions) isMissing(name string) bool {
	if name == "" || v.all()[name] != nil {
		return false
	}
	now := v.now.Serving(name)
	if now == nil {
		return !v.wasDeleted(name)
	}
	return now.State != plugin.Running || now.Extends(v.plan.Key) // one that has just loaded is in the next plan
}

// wasDeleted reports whether the host knows that a plugin was deleted on purpose. That it has no Plugin does not show
// it: a restore may not have come to that yet.
func (v *versions) wasDeleted(name string) bool {
	return (v.now.WasDeleted(name) || slices.Contains(v.plan.Deleted, name)) && !v.now.HasPlugin(name)
}

// maySelectAgain reports whether it may be a version's selector, and not a change of the object, that leaves it out.
func (v *versions) maySelectAgain(object *kube.Object, state *ObjectState) bool {
	switch {
	case !v.holdPruning():
		return false
	case state.appliedBy != v.assembly.ID:
		return true
	case !slices.Contains(v.unproven(), v.plan.Provider):
		return false
	}
	lastGood := v.plan.WithLastGood(v.assembly, v.plan.Provider)
	return lastGood == nil || lastGood.Selector.Matches(labels.Set(object.Labels))
}

// dryRun is what a pass would have done with other versions.
type dryRun struct {
	writes []session.Write
	faults map[string]*sandbox.Fault
}

// dryRun makes the pass again with another assembly, and with every write held back. It returns nil if the object cannot
// be read in that assembly's version.
func (p *pass) dryRun(ctx context.Context, other *plan.Assembly) *dryRun {
	host, release := session.Open(p.request.Session.Cache(), kube.Host)
	defer release()
	request := Request{Key: p.request.Key, Plan: p.request.Plan, Session: host.DryRun(), State: &ObjectState{}}
	object := p.began
	if other.Kind.Resource != p.assembly.Kind.Resource {
		object, _ = host.GetLive(ctx, p.reconciler.ref(other.Kind.Resource, request.Key))
	}
	if object == nil {
		return nil
	}
	dry := newPass(p.reconciler, request, other, object, p.isLeaving)
	dry.invoker.Calls.DryRun = true
	dry.versions.isDryRun = true
	dry.isAlone = p.isAlone
	dry.runPipeline(ctx, dryWorld{dry})
	return &dryRun{writes: request.Session.Writes(), faults: dry.faults}
}

// dryWorld leaves the children and the finalizer of an object that is being deleted.
type dryWorld struct{ pipeline.World }

func (dryWorld) Finish(context.Context) *pipeline.Verdict { return nil }
