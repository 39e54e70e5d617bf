package providertype

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/controller/object"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// planner works out how one type is to be served. It writes nothing, so previews use it too.
type planner struct {
	key     plugin.TypeKey
	plugins *pluginView
	// records are all the ProviderTypes, and last is the type's status as it was last stored.
	records []*v1alpha1.ProviderType
	last    v1alpha1.ProviderTypeStatus

	session  *session.Session
	scope    kube.Scope
	hasFleet bool
	isServed bool
}

// planned is how a type can be served.
type planned struct {
	// Either plan or problem is set.
	plan    *plan.Plan
	problem *health.Report
	// name is that of the ProviderType, and record is nil until there is one.
	name   string
	record *v1alpha1.ProviderType
	// childKinds are those on record.
	childKinds []v1alpha1.ChildKind
	// isLoading is set if an extension that is on record is not loaded yet.
	isLoading bool
}

// chooseProvider also returns the problem of each other plugin that offers the type.
func (p planner) chooseProvider(record *v1alpha1.ProviderType) (provider string, conflicts map[string]*health.Report) {
	incumbent := p.last.Plugin
	if record != nil {
		incumbent = record.Status.Plugin
	}
	provider, rivals := plan.ChooseProvider(p.key, bindingOf(record), p.plugins.serving, incumbent, p.plugins.servingOf(incumbent))
	conflicts = map[string]*health.Report{}
	for _, rival := range rivals {
		message := fmt.Sprintf("plugin %s already provides %s; delete that Plugin, or give this plugin's provides entry a name", provider, p.key.GroupKind)
		conflicts[rival] = new(health.NotReady(health.ReasonConflict, message))
	}
	return provider, conflicts
}

// plan needs a provider that has an entry for the type.
func (p planner) plan(ctx context.Context, record *v1alpha1.ProviderType, provider string) (planned, error) {
	next := plan.New(p.key, bindingOf(record), provider, p.plugins.serving[provider])
	if problem, err := p.addKinds(ctx, next); problem != nil || err != nil {
		return planned{problem: problem, record: record}, err
	}
	result := p.name(record, next.Resource)
	if result.problem != nil {
		return result, nil
	}
	record = result.record
	p.plugins.record = record

	stored := p.last
	result.childKinds = p.last.ChildKinds
	if record != nil {
		next.Disabled = record.Spec.DisabledPhases
		if record.Status.Kind != "" {
			stored = record.Status
		} else {
			backup := inventoryOf(record)
			stored.Finalizers = lists.Union(stored.Finalizers, backup.Finalizers...)
			result.childKinds = lists.Union(result.childKinds, backup.ChildKinds...)
		}
	}
	// A finalizer that an earlier version used must not wedge its objects.
	next.Finalizers = lists.Union(next.Finalizers, stored.Finalizers...)
	result.isLoading = next.AddExtensions(p.plugins.serving, stored.Members, p.plugins.servingOf)
	p.addFormerPlugins(next, stored)
	result.plan = next
	return result, nil
}

func (p planner) isPreview() bool { return p.plugins.catalog == nil }

// addKinds resolves the kind for each version of the provider. During a canary those may serve different versions of it.
func (p planner) addKinds(ctx context.Context, next *plan.Plan) (*health.Report, error) {
	serving := next.Serving[next.Provider]
	newest, version := serving.Entry(p.key, next.Binding != nil)
	next.InFleet = newest.Fleet && !p.isPreview()
	if next.InFleet && !p.hasFleet {
		message := fmt.Sprintf("%s is reconciled in workload clusters, and the host has none; run it with --fleet", p.key.GroupKind)
		return new(health.NotReady(health.ReasonNoFleet, message)), nil
	}
	if next.Binding != nil {
		if err := version.Caller.Grants.Binding(p.key.Group, p.key.Kind, plugin.RequiredVerbs(newest)...); err != nil {
			return new(health.NotReady(health.ReasonGrantsMissing, err.Error())), nil
		}
	}
	for _, v := range serving.Versions() {
		entry := next.EntryIn(v)
		if entry == nil {
			continue
		}
		apiVersion := next.APIVersionOf(entry)
		if !plugin.OnlyReviews(entry) {
			next.Finalizers = lists.Union(lists.Union(next.Finalizers, entry.Finalizer), entry.PreviousFinalizers...)
		}
		if next.InFleet {
			next.Kinds[apiVersion] = plan.Kind{Resource: nominalResource(entry, v)}
			continue
		}
		kind, problem, err := object.ResolveKind(ctx, p.session, p.scope, p.key, apiVersion, v, p.isServed)
		if problem != nil || err != nil {
			return problem, err
		}
		next.Kinds[apiVersion] = kind
	}
	next.Resource = next.Kinds[next.APIVersionOf(newest)].Resource
	return nil, nil
}

// nominalResource only names a type of the fleet, whose kind the host's own cluster need not have.
func nominalResource(entry *abi.Provides, v *plugin.Version) kube.Resource {
	kind := schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind)
	resource, _ := v.ResourceOf(kind.GroupKind())
	return kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: resource.Resource}
}

// name settles the ProviderType's name, and takes up one that an administrator made ahead of the plugin.
func (p planner) name(record *v1alpha1.ProviderType, resource kube.Resource) planned {
	if record != nil {
		return planned{name: record.Name, record: record}
	}
	name := strings.TrimPrefix(p.key.Provider+"."+resource.GroupResource().String(), ".")
	i := slices.IndexFunc(p.records, func(record *v1alpha1.ProviderType) bool { return record.Name == name })
	if i < 0 {
		return planned{name: name}
	}
	if key, taken := keyOf(p.records[i]); taken && (key != p.key || p.records[i].Spec.Binding != nil) {
		message := fmt.Sprintf("ProviderType %s stands for %s; delete it if that type is gone", name, key.GroupKind)
		return planned{problem: new(health.NotReady(health.ReasonConflict, message))}
	}
	return planned{name: name, record: p.records[i]}
}

// addFormerPlugins tells the plan of the plugins that may have children under the type, whether or not they are in it.
func (p planner) addFormerPlugins(next *plan.Plan, stored v1alpha1.ProviderTypeStatus) {
	if p.isPreview() {
		return
	}
	for _, record := range p.plugins.records(stored, next.Serving) {
		if record.Deleted {
			next.Deleted = append(next.Deleted, record.Name)
		}
		if serving := p.plugins.serving[record.Name]; serving != nil {
			next.Trials[record.Name] = serving.Trial
		}
	}
}
