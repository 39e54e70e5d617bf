package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// makePlan returns how the type is to be served, or why it cannot be. With neither, it is too early to start.
func (r *typeReconcile) makePlan(ctx context.Context, provider string, entry *abi.Provides, version *plugin.Version) (*plan, *health, error) {
	p := &plan{
		key: r.key, provider: provider, binding: r.binding(), kinds: map[string]servedKind{},
		serving: map[string]*plugin.Serving{provider: r.serving[provider]}, assemblies: map[string]*assembly{},
	}
	if p.inFleet = entry.Fleet && r.preview == nil; p.inFleet && r.options.Fleet == nil {
		return nil, &health{reason: reasonNoFleet, message: fmt.Sprintf("%s is reconciled in workload clusters, and the host has none; run it with --fleet", r.key.GroupKind)}, nil
	}
	if p.binding != nil {
		if err := version.Caller.Grants.Binding(r.key.Group, r.key.Kind); err != nil {
			return nil, &health{reason: reasonGrantsMissing, message: err.Error()}, nil
		}
	}
	// During a canary the two versions may serve different versions of the kind.
	for _, v := range r.serving[provider].Versions() {
		if entry := v.Entry(r.key, p.binding != nil); entry != nil {
			kind, problem, err := servedKind{resource: nominalResource(entry, v)}, (*health)(nil), error(nil)
			if !p.inFleet {
				kind, problem, err = serveKind(ctx, r.session, r.options.Shard.scope(), r.key, p.apiVersionOf(entry), v, r.server != nil)
			}
			if problem != nil || err != nil {
				return nil, problem, err
			}
			p.kinds[p.apiVersionOf(entry)] = kind
			p.finalizers = union(p.finalizers, append([]string{entry.Finalizer}, entry.PreviousFinalizers...))
		}
	}
	p.resource = p.kinds[p.apiVersionOf(entry)].resource
	if problem := r.nameRecord(p.resource); problem != nil {
		return nil, problem, nil
	}

	stored := r.status
	if r.record != nil {
		p.disabled = r.record.Spec.DisabledPhases
		if r.record.Status.Kind != "" {
			stored = r.record.Status
		} else {
			backup := inventoryOf(r.record)
			stored.Finalizers = union(stored.Finalizers, backup.Finalizers)
			r.status.ChildKinds = union(r.status.ChildKinds, backup.ChildKinds)
		}
	}
	// A finalizer that an earlier version used must not wedge its objects.
	p.finalizers = union(p.finalizers, stored.Finalizers)
	loading := r.addExtensions(p, stored.Members)
	r.addPlugins(p, stored)
	if r.server != nil || r.preview != nil {
		return p, nil, nil
	}
	// After a restart, objects should not flap while an extension compiles. A restore loses the status, and then any
	// plugin may turn out to be one.
	if loading || wasRestored(r.record) && r.wasAnyLoading {
		r.starting = true
		r.result.after = trialPoll
		return nil, nil, nil
	}
	return p, nil, nil
}

// nominalResource only names a type of the fleet, whose kind the host's own cluster need not have.
func nominalResource(entry *abi.Provides, v *plugin.Version) kube.Resource {
	kind := schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind)
	guessed, _ := meta.UnsafeGuessKindToResource(kind)
	if crd := v.Ships(kind.GroupKind()); crd != nil {
		guessed.Resource = crd.Plural
	}
	return kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: guessed.Resource}
}

// serveKind gives an outage as an error if the kind is being served, so that it goes on being so.
func serveKind(ctx context.Context, session *session.Session, scope kube.Scope, key plugin.TypeKey, apiVersion string, v *plugin.Version, isServed bool) (servedKind, *health, error) {
	shipped := v.Ships(key.GroupKind)
	var unready *health
	if shipped != nil {
		unready = crdHealth(ctx, session, []crd.Shipped{*shipped})
	}
	resource, err := session.Resolve(ctx, apiVersion, key.Kind)
	if err != nil && unready != nil {
		return servedKind{}, unready, nil
	}
	if err == nil && shipped != nil && shipped.Plural != resource.Plural {
		message := fmt.Sprintf("kind %s belongs to CRD %s, not to the plugin's %s; rename one of the two", key.GroupKind, resource.GroupResource(), shipped.Name)
		return servedKind{}, &health{reason: reasonNameClash, message: message}, nil
	}
	if err == nil {
		err = session.CanWatch(ctx, resource, scope)
	}
	switch {
	case apierrors.ReasonForError(err) == kube.ReasonNoKindMatch:
		return servedKind{}, &health{reason: reasonKindNotServed, message: fmt.Sprintf("%v; install a CRD that serves %s", err, apiVersion)}, nil
	case kube.IsOutage(err) && isServed:
		return servedKind{}, nil, err
	case err != nil:
		return servedKind{}, &health{reason: reasonCannotWatch, message: err.Error()}, nil
	}

	kind := servedKind{resource: resource}
	if resource.CRD != "" {
		crd, err := session.WholeDefinition(ctx, resource.GroupResource().String())
		if err != nil {
			return kind, nil, err
		}
		kind.status = statusSchemaOf(crd, resource.Version)
	}
	return kind, nil, nil
}

// nameRecord settles the ProviderType's name, and takes up one that an administrator made ahead of the plugin.
func (r *typeReconcile) nameRecord(resource kube.Resource) *health {
	if r.record != nil {
		r.name = r.record.Name
		return nil
	}
	r.name = strings.TrimPrefix(r.key.Provider+"."+resource.GroupResource().String(), ".")
	record := r.records.get(r.name)
	if record == nil {
		return nil
	}
	if key, taken := keyOfRecord(record); taken && key != r.key {
		return &health{reason: reasonConflict, message: fmt.Sprintf("ProviderType %s stands for %s; delete it if that type is gone", r.name, key.GroupKind)}
	}
	r.record = record
	return nil
}

// addExtensions adds those that run, and holds the places of stored members that cannot.
func (r *typeReconcile) addExtensions(p *plan, members []v1alpha1.Member) (loading bool) {
	p.stored = map[string][]abi.Extends{}
	for _, m := range members {
		p.stored[m.Plugin] = append(p.stored[m.Plugin], abi.Extends{
			Stage: abi.Stage(m.Stage), Name: m.Name, Before: m.Before, After: m.After, Replace: m.Replace, OnFailure: abi.FailurePolicy(m.OnFailure),
		})
	}
	for pluginName, serving := range r.serving {
		if r.extends(serving) {
			p.serving[pluginName] = serving
		}
	}
	for _, obj := range slices.Sorted(maps.Keys(p.stored)) {
		if serving := r.servingOf(obj); serving != nil && serving.State != plugin.Running {
			loading = loading || serving.State == plugin.Loading
			r.involved[obj] = nil
			p.unavailable = append(p.unavailable, pipeline.Extension{
				Plugin: obj, Entries: p.stored[obj], Unavailable: whyUnavailable(obj, serving), HasRun: true,
			})
		}
	}
	return loading
}
