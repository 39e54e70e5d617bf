package preview

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Diff says what to compare.
type Diff struct {
	Options
	Config *rest.Config
	// Candidate is the module's file.
	Candidate string
	// Plugins, if set, is where the other plugins of its types are. Otherwise they come from the cache directory.
	Plugins string
	// Namespace, if set, narrows the objects.
	Namespace string
}

// Differences are what a candidate would do.
type Differences struct {
	// Objects is how many had a pass.
	Objects int      `json:"objects"`
	Changes []Change `json:"changes"`
	// Crashes are the passes that would crash, time out or break a limit, and Failures those that would retry or stop.
	Crashes  []v1alpha1.PassReport `json:"crashes"`
	Failures []v1alpha1.PassReport `json:"failures"`
	// NeedsApproval is what would wait for stagehost approve, a line for each kind or field.
	NeedsApproval []string `json:"needsApproval"`
	Notes         []string `json:"notes,omitempty"`
}

// Change is what would become of one object.
type Change struct {
	// Action is create, change, adopt, recreate, prune or delete.
	Action string `json:"action"`
	Object string `json:"object"`
	// By is the reconciled object, or empty for a CRD of the plugin's.
	By string `json:"by,omitempty"`
	// Before and After are tidied, and the values of Secrets masked.
	Before Tidy `json:"before,omitempty"`
	After  Tidy `json:"after,omitempty"`
}

// Run gives each live object one pass, in which the API server stores nothing.
func (d Diff) Run(ctx context.Context) (*Differences, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	engine := d.engine()
	defer engine.Close()
	candidate, err := loadPath(ctx, engine, d.Candidate)
	if err != nil {
		return nil, err
	}
	v, err := app.NewPreview(ctx, d.Config, true, d.Log)
	if err != nil {
		return nil, err
	}
	result := &Differences{Changes: []Change{}, Crashes: []v1alpha1.PassReport{}, Failures: []v1alpha1.PassReport{}}
	if err := d.serve(ctx, v, engine, candidate, result); err != nil {
		return nil, err
	}
	if err := v.CheckConversion(ctx, candidate.Artifact); err != nil {
		return nil, fmt.Errorf("plugin %s would be refused, unless the version that serves loses the same: %w", candidate.Name, err)
	}
	crds, losses, err := v.InstallCRDs(ctx, candidate.Artifact)
	if err == nil {
		err = result.add(ctx, v, "", crds)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(crds, func(w session.Write) bool { return w.Verb == session.Changed }) {
		result.Notes = append(result.Notes, "objects are judged by the CRD as it is installed, so new defaults and new status fields do not show")
	}

	types, err := v.Types(ctx)
	if err != nil {
		return nil, err
	}
	types = slices.DeleteFunc(types, func(t *providertype.Preview) bool {
		return candidate.Entry(t.Key, false) == nil && !slices.Contains(t.Plan.Plugins(), candidate.Name)
	})
	for _, t := range types {
		isNew := slices.ContainsFunc(crds, func(w session.Write) bool {
			return w.Verb == session.Created && w.Object.CRD.GroupKind() == t.Key.GroupKind
		})
		isChanged := slices.ContainsFunc(crds, func(w session.Write) bool { return w.Object.CRD.GroupKind() == t.Key.GroupKind })
		switch err := cmp.Or(t.Problem, t.Refused[candidate.Name]); {
		case isNew:
		case t.Problem != nil && isChanged && candidate.Converter(t.Key.GroupKind) != nil:
			const format = "every stored %s converts there and back with no loss, and none has had a pass, since %v"
			result.Notes = append(result.Notes, fmt.Sprintf(format, t.Key.Kind, strings.Split(err.Error(), ";")[0]))
		case err != nil:
			return nil, fmt.Errorf("plugin %s cannot serve %s: %w", candidate.Name, t.Key.GroupKind, err)
		default:
			if err := result.addAdmission(ctx, v, t, d.Namespace); err != nil {
				return nil, err
			}
		}
	}
	result.Notes = append(result.Notes, refusals(types)...)
	if len(types) == 0 {
		result.Notes = append(result.Notes, "the cluster serves no type that plugin "+candidate.Name+" has a part in")
	}
	var children rollout.Children
	err = eachPass(ctx, v, types, d.Namespace, func(s subject, pass *app.PreviewPass) error {
		result.judge(s.Ref, pass)
		children.Add(pass.Counts[candidate.Name])
		return result.add(ctx, v, s.String(), pass.Changes)
	})
	if err != nil {
		return nil, err
	}
	plugins, err := v.Plugins(ctx)
	if err != nil {
		return nil, err
	}
	policy, _, _ := catalog.PolicyOf(candidate.specAmong(plugins).Rollout) // a canary changes nothing here
	result.NeedsApproval = append(append([]string{}, children.NeedingApproval(policy.MaxPrunePercent)...), losses...)
	return result, nil
}

// serve puts the candidate into service, and the plugins that share a type with it.
func (d Diff) serve(ctx context.Context, v *app.Preview, engine *sandbox.Engine, candidate module, result *Differences) error {
	plugins, err := v.Plugins(ctx)
	if err != nil {
		return err
	}
	stored, err := v.ProviderTypes(ctx)
	if err != nil {
		return err
	}
	var given []module
	if d.Plugins != "" {
		given, err = loadAll(ctx, engine, d.Plugins)
		if err != nil {
			return err
		}
	}
	others, dropped := companions(candidate, stored)
	result.Notes = append(result.Notes, dropped...)
	for _, plugin := range plugins {
		if !slices.Contains(others, plugin.Name) || plugin.Name == candidate.Name {
			continue
		}
		other := find(given, plugin.Name)
		if other == nil {
			other = &module{}
			wasm, err := catalog.Cached(d.CacheDir, plugin)
			if err == nil {
				other.Artifact, err = load(ctx, engine, wasm, plugin.Spec.Limits)
			}
			if err != nil {
				return fmt.Errorf("plugin %s is in the same pipeline, and the cache directory does not have its module; pass --plugins with a directory that does (%w)", plugin.Name, err)
			}
		} else if serving := plugin.Status.Serving; serving != nil && serving.Digest != other.Module.Digest() {
			result.Notes = append(result.Notes, fmt.Sprintf("%s is not the version of plugin %s that serves", other.file, plugin.Name))
		}
		if err := v.Serve(other.Artifact, other.specAmong(plugins)); err != nil {
			return err
		}
	}
	return v.Serve(candidate.Artifact, candidate.specAmong(plugins))
}

// companions returns the plugins of the types that the candidate has or had a part in, and a note for each type
// that it gives up.
func companions(candidate module, stored []*v1alpha1.ProviderType) (plugins, dropped []string) {
	for _, record := range stored {
		members := []string{record.Status.Plugin}
		for _, member := range record.Status.Members {
			members = append(members, member.Plugin)
		}
		key := plugin.KeyOf(record.Status.APIVersion, record.Status.Kind, record.Status.Provider)
		provides := candidate.Entry(key, record.Spec.Binding != nil) != nil
		if !provides && record.Status.Plugin == candidate.Name {
			dropped = append(dropped, fmt.Sprintf("the candidate no longer provides %s, whose objects would be left alone", record.Name))
		} else if provides || len(candidate.ExtensionsOf(key)) > 0 || slices.Contains(members, candidate.Name) {
			plugins = append(plugins, members...)
		}
	}
	return plugins, dropped
}

var crashReasons = []string{pipeline.ReasonCrashed, pipeline.ReasonTimeout, pipeline.ReasonLimitExceeded}

func hasCrashed(phase v1alpha1.PhaseReport) bool { return slices.Contains(crashReasons, phase.Reason) }

func (d *Differences) judge(object kube.Ref, pass *app.PreviewPass) {
	d.Objects++
	if pass.HeldBack {
		d.Notes = append(d.Notes, heldBackNote(object))
	}
	// A crash may follow another phase's failure, or be one that onFailure lets pass.
	if i := slices.IndexFunc(pass.Phases, hasCrashed); i >= 0 {
		pass.Verdict = pass.Phases[i].Verdict
		d.Crashes = append(d.Crashes, pass.PassReport)
	} else if Failed(pass.Verdict) {
		d.Failures = append(d.Failures, pass.PassReport)
	}
}

// Failed reports whether an outcome is retry or stop.
func Failed(v v1alpha1.Verdict) bool {
	return v.Outcome == string(abi.OutcomeRetry) || v.Outcome == string(abi.OutcomeStop)
}

// add compares the last write of each object with what is stored.
func (d *Differences) add(ctx context.Context, v *app.Preview, by string, writes []session.Write) error {
	slices.SortStableFunc(writes, func(a, b session.Write) int { return byName(a.Ref, b.Ref) })
	for i, write := range writes {
		if i+1 < len(writes) && byName(write.Ref, writes[i+1].Ref) == 0 && write.Ref.Resource.Group == writes[i+1].Ref.Resource.Group {
			continue
		}
		var before *kube.Object
		if write.Ref.Resource.Plural != "" && write.Ref.Key.Name != "" { // not a subresource, or a name yet to be made up
			var err error
			before, err = v.Get(ctx, write.Ref)
			if err != nil {
				return err
			}
		}
		change := Change{Action: actionOf(write, before), Object: write.Ref.String(), By: by, Before: Tidied(before, false), After: Tidied(write.Object, false)}
		if change.Action != actionAdopt && reflect.DeepEqual(change.Before, change.After) {
			continue
		}
		if write.Ref.Resource.IsSecret() {
			maskSecret(change.Before, change.After)
		}
		d.Changes = append(d.Changes, change)
	}
	return nil
}

const actionAdopt = "adopt"

func actionOf(write session.Write, before *kube.Object) string {
	isChild := func(o *kube.Object) bool { return o.Annotations[kube.ReservedPrefix+"parent"] != "" }
	switch {
	case before == nil && write.Ref.Resource.Plural != "":
		return string(session.Created)
	case before == nil:
	case write.Object == nil && isChild(before):
		return "prune"
	case write.Object != nil && isChild(write.Object) && !isChild(before):
		return actionAdopt
	case write.Verb == session.Created:
		return string(session.Recreated)
	}
	return string(write.Verb)
}
