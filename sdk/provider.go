package sdk

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/stagehost/stagehost/api/abi"
)

// Provider reconciles a kind. P is what its objects decode into: a pointer to a struct, or [Object].
type Provider[P any] struct {
	// APIVersion and Kind are left empty by a named provider that ProviderTypes bind to kinds at run time.
	APIVersion string
	Kind       string
	// Name lets several providers serve one kind.
	Name string
	// Finalizer defaults to stagehost.dev/finalizer.
	Finalizer string
	// PreviousFinalizers count as Finalizer, and are replaced by it.
	PreviousFinalizers []string
	// OwnsStatus defaults to whether the plugin ships the kind's CRD.
	OwnsStatus *bool
	// Selector limits the provider to objects with these labels, as in "tier=web".
	Selector string
	// Fleet has the kind reconciled in every cluster of the host's fleet, and not in the host's own.
	Fleet bool

	// Mutate changes an object as it is created or updated, and Validate then refuses it or lets it be stored. They may
	// read, and not write. A provider that has only these and Convert gets no controller.
	Mutate   PhaseList[P]
	Validate PhaseList[P]
	// Convert lists the other versions of the kind. APIVersion is the hub that they are converted through.
	Convert []Conversion[P]
	// ConvertWith takes the place of Convert where the versions are not known until run time, as for a bound kind. It returns
	// the object as JSON, in the version of g.Request.APIVersion.
	ConvertWith func(ctx context.Context, g *Group[P]) (json.RawMessage, error)

	// PreflightChecks run first, and may not write.
	PreflightChecks PhaseList[P]
	ReconcileNormal PhaseList[P]
	// ReportStatus runs however the other stages ended, and may not apply.
	ReportStatus PhaseList[P]
	// ReconcileDelete runs before the host deletes the children and drops the finalizer.
	ReconcileDelete PhaseList[P]
}

func (p Provider[P]) addTo(r *registry) {
	stages := abi.Stages{}
	add := func(stage abi.Stage, phases PhaseList[P]) {
		for _, phase := range phases {
			stages[stage] = append(stages[stage], phase.declaration())
			r.handlers = append(r.handlers, phase.handler(handler{group: groupOf(p.APIVersion), kind: p.Kind, provider: p.Name, stage: stage}))
		}
	}
	if len(p.Convert) > 0 || p.ConvertWith != nil {
		stages[abi.StageConvert] = []abi.Phase{{Name: convertPhase}}
		r.handlers = append(r.handlers, p.converter())
	}
	add(abi.StageMutate, p.Mutate)
	add(abi.StageValidate, p.Validate)
	add(abi.StagePreflight, p.PreflightChecks)
	add(abi.StageNormal, p.ReconcileNormal)
	add(abi.StageStatus, p.ReportStatus)
	add(abi.StageDelete, p.ReconcileDelete)
	r.description.Provides = append(r.description.Provides, abi.Provides{
		APIVersion: p.APIVersion, Kind: p.Kind, Name: p.Name,
		Finalizer: p.Finalizer, PreviousFinalizers: p.PreviousFinalizers,
		OwnsStatus: p.OwnsStatus, Selector: abi.Selector(p.Selector), Fleet: p.Fleet, Stages: stages,
	})
}

// Extension adds one phase to a kind that another plugin provides. P need hold only the fields that the phase uses.
type Extension[P any] struct {
	Group string
	Kind  string
	// Provider picks one of several providers of the kind by name. Empty extends them all.
	Provider string
	Stage    abi.Stage
	// At most one of Before, After and Replace is set, to "phase" or "plugin/phase". With none the phase goes last.
	Before  string
	After   string
	Replace string
	// OnFailure defaults to failing the pass, or the request.
	OnFailure abi.FailurePolicy
	Phase     Phase[P]
}

func (e Extension[P]) addTo(r *registry) {
	r.handlers = append(r.handlers, e.Phase.handler(handler{
		group: e.Group, kind: e.Kind, provider: e.Provider, anyProvider: e.Provider == "", stage: e.Stage,
	}))
	r.description.Extends = append(r.description.Extends, abi.Extends{
		Group: e.Group, Kind: e.Kind, Provider: e.Provider, Stage: e.Stage, Name: e.Phase.Name,
		Before: e.Before, After: e.After, Replace: e.Replace, OnFailure: cmp.Or(e.OnFailure, e.Phase.onFailure),
		Memoize: e.Phase.memoize, Operations: e.Phase.operations, Optional: e.Phase.optional,
	})
}
