package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// OnlyReviews reports whether the type has no passes, in any version that serves.
func (p *Plan) OnlyReviews() bool {
	return !slices.ContainsFunc(p.Serving[p.Provider].Versions(), func(v *plugin.Version) bool {
		entry := p.EntryIn(v)
		return entry != nil && !plugin.OnlyReviews(entry)
	})
}

// Takes reports whether an extension of a kind has a part in one of its types. A type with no passes takes only the
// review phases that name it, since the rest are meant for the provider that reconciles the kind.
func Takes(key plugin.TypeKey, hasPasses bool, entry abi.Extends) bool {
	if hasPasses {
		return entry.Provider == "" || entry.Provider == key.Provider
	}
	return entry.Provider == key.Provider && pipeline.IsReview(entry.Stage)
}

func (p *Plan) extensionsIn(v *plugin.Version) []abi.Extends {
	return slices.DeleteFunc(v.ExtensionsOf(p.Key), func(entry abi.Extends) bool { return !Takes(p.Key, !p.OnlyReviews(), entry) })
}

// whyLeftOut is given a nil version for a plugin that cannot run.
func (p *Plan) whyLeftOut(step pipeline.Step, v *plugin.Version) string {
	switch err := plugin.CheckGuardable(p.Key.GroupKind); {
	case err != nil:
		return err.Error()
	case p.InFleet:
		return "workload clusters do not call the host"
	case v != nil:
		optional := step.Optional || step.Stage == abi.StageConvert && p.Binding != nil
		return v.WhyLeftOut(plugin.ReviewPhase{Kind: p.Key.GroupKind, Stage: step.Stage, Phase: abi.Phase{Optional: optional}}, p.Unreachable)
	case step.Optional:
		return step.Unavailable
	}
	return ""
}

// InUse returns the assemblies that objects may get, the newest first.
func (p *Plan) InUse() []*Assembly {
	return slices.Compact(slices.DeleteFunc([]*Assembly{p.Newest(), p.oldest()}, func(a *Assembly) bool { return a == nil }))
}

// ForConversion returns the assembly that converts an object between versions of its kind, or nil if none knows them.
// During a rollout only one version of the plugin may.
func (p *Plan) ForConversion(objectLabels map[string]string, versions ...string) *Assembly {
	newest := p.Newest()
	if newest == nil {
		return nil
	}
	for _, a := range []*Assembly{p.ForObject(objectLabels), newest, p.WithLastGood(newest, p.Provider)} {
		if p.Converts(a, versions...) {
			return a
		}
	}
	return nil
}

// Converts reports whether an assembly, which may be nil, converts between versions of the kind.
func (p *Plan) Converts(a *Assembly, versions ...string) bool {
	if a != nil && p.Binding != nil {
		return len(a.Entry.Stages[abi.StageConvert]) > 0 // which versions it knows is in the binding's config
	}
	return a != nil && a.Versions[p.Provider].Converter(p.Key.GroupKind, versions...) == a.Entry
}

// Converting returns the plan by which a plugin converts a kind, or nil if none of its versions knows those of the kind.
// It has no extensions yet.
func Converting(kind schema.GroupKind, serving *plugin.Serving, versions ...string) *Plan {
	for _, v := range []*plugin.Version{serving.Current, serving.Previous} {
		if v == nil {
			continue
		}
		if entry := v.Converter(kind, versions...); entry != nil {
			return New(plugin.TypeKey{GroupKind: kind, Provider: entry.Name}, nil, v.Name, serving)
		}
	}
	return nil
}

// CalledIn returns the phases of a stage that are called for an object in a namespace.
func (a *Assembly) CalledIn(kind schema.GroupKind, stage abi.Stage, namespace string) []pipeline.Step {
	steps := a.Pipeline.Called(stage)
	if namespace != metav1.NamespaceSystem || stage == abi.StageConvert {
		return steps
	}
	return slices.DeleteFunc(steps, func(step pipeline.Step) bool {
		v := a.Versions[step.Plugin]
		return v == nil || !v.Caller.Grants.HasKindInKubeSystem(string(stage), kind.Group, kind.Kind)
	})
}

func formatOperations(operations abi.Operations) string {
	var names []string
	for _, operation := range operations.List() {
		names = append(names, string(operation))
	}
	return strings.Join(names, ",")
}

func parseOperations(text string) (operations abi.Operations) {
	for _, one := range []abi.Operations{abi.OnCreate, abi.OnUpdate, abi.OnDelete} {
		if strings.Contains(text, formatOperations(one)) {
			operations |= one
		}
	}
	return operations
}
