package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Entries is part of [childset.Inventory].
func (p *pass) Entries() []childset.InventoryEntry { return p.ledger.places() }

// Record is part of [childset.Inventory].
func (p *pass) Record(ctx context.Context, places []childset.InventoryEntry) error {
	if p.calls.DryRun {
		return nil
	}
	return p.ledger.record(ctx, func() *session.Session { return p.session.In(p.Controller.client) }, places)
}

// MayApply is part of [childset.Inventory].
func (p *pass) MayApply(resource kube.Resource) bool {
	return p.assembly == nil || slices.ContainsFunc(slices.Collect(maps.Values(p.assembly.versions)), func(v *plugin.Version) bool {
		return v.Caller.Grants.MayApply(resource.Group, resource.Plural)
	})
}

// Identities is part of [childset.Inventory].
func (p *pass) Identities() map[string]kube.Identity {
	accounts := map[string]kube.Identity{}
	if p.assembly != nil {
		for pluginName, version := range p.assembly.versions {
			accounts[pluginName] = version.Caller.Identity
		}
	}
	return accounts
}

// AddFinalizer stores the finalizer, in place of any that count as it, and with it the watch for --cascade=orphan.
func (p *pass) AddFinalizer(ctx context.Context) error {
	if p.calls.DryRun || p.object().DeletionTimestamp != nil {
		return nil
	}
	finalizer, watchOrphans := p.assembly.finalizer, p.preview == nil && !p.triedOrphanWatch
	p.triedOrphanWatch = true
	return p.editMetadata(ctx, func(object *kube.Object) (*kube.Object, error) {
		isPrevious := func(f string) bool { return f != finalizer && slices.Contains(p.plan.finalizers, f) }
		finalizers := union(slices.DeleteFunc(slices.Clone(object.Finalizers), isPrevious), []string{finalizer})
		isHeld := slices.Equal(finalizers, object.Finalizers)
		if isHeld && (!watchOrphans || object.Managers.OrphanWatch == kube.Watching) {
			return nil, nil
		}
		patched, err := p.session.Patch(ctx, p.ref(), kube.FinalizersPatch(object, finalizers, watchOrphans))
		if isHeld && kube.IsRefusal(err) { // such as by a webhook. The object is served all the same
			p.log.V(1).Info("Cannot watch an object for --cascade=orphan", "object", p.key, "cause", err.Error())
			return nil, nil
		}
		return patched, err
	})
}

func (p *pass) dropFinalizer(ctx context.Context) error {
	err := p.editMetadata(ctx, func(object *kube.Object) (*kube.Object, error) {
		if !holdsAny(object, p.plan.finalizers) {
			return nil, nil
		}
		kept := slices.DeleteFunc(slices.Clone(object.Finalizers), func(f string) bool { return slices.Contains(p.plan.finalizers, f) })
		return p.session.Patch(ctx, p.ref(), kube.FinalizersPatch(object, kept, false))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// editMetadata tries a patch again after a conflict. The patch returns nil if there is nothing to change.
func (p *pass) editMetadata(ctx context.Context, patch func(*kube.Object) (*kube.Object, error)) error {
	const attempts = 5
	for object, attempt := p.object(), 1; ; attempt++ {
		patched, err := patch(object)
		if patched != nil {
			p.calls.Object = patched
			p.family.SetParent(patched)
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return err
		}
		if object, err = p.session.GetLive(ctx, p.ref()); err != nil {
			return err
		}
		// Later phases must not see a spec that preflight has not.
		if !kube.SameIntent(p.object(), object) {
			return childset.ErrParentChanged
		}
	}
}

// Admit is part of [pipeline.World].
func (p *pass) Admit(ctx context.Context) *pipeline.Verdict {
	children, _ := p.family.Children(ctx) // Prune reports a kind that cannot be read
	// Owner references would delete the children that are to be orphaned, and do not cover all others.
	needed := p.assembly.pipeline.HasDeletePhases() || holdsAny(p.object(), p.plan.finalizers) || p.wantsOrphans() ||
		slices.ContainsFunc(children, childset.Child.NeedsFinalizer)
	if needed {
		if err := p.AddFinalizer(ctx); err != nil {
			return p.verdictOn(fmt.Errorf("storing finalizer %s: %w", p.assembly.finalizer, err), "FinalizerFailed")
		}
	}
	return p.verdictOn(p.family.Repair(ctx, children), "RepairFailed")
}

// Finish is part of [pipeline.World].
func (p *pass) Finish(ctx context.Context) *pipeline.Verdict {
	const named = 5
	remaining, err := p.family.DeleteAll(ctx)
	names, abroadErr := p.deleteAbroad(ctx)
	if err := errors.Join(err, abroadErr); err != nil {
		return p.verdictOn(err, "DeleteFailed")
	}
	for _, child := range remaining {
		names = append(names, child.String())
	}
	if len(names) == 0 {
		return p.verdictOn(p.dropFinalizer(ctx), "FinalizerFailed")
	}
	if len(names) > named {
		names = append(names[:named], "others")
	}
	return &pipeline.Verdict{Outcome: abi.OutcomeWait, Reason: reasonDeleting, Message: "waiting for children to go: " + strings.Join(names, ", ")}
}
