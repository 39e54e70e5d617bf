package app

import (
	"context"
	"fmt"
	"path"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/review"
)

func (v *Preview) reviewer() *review.Reviewer {
	return &review.Reviewer{Cache: v.session.Cache(), Tracer: tracerOf(nil), Log: v.log}
}

// GetAs returns an object in one version of its kind, or nil.
func (v *Preview) GetAs(ctx context.Context, apiVersion string, ref kube.Ref) (_ *kube.Object, err error) {
	ref.Resource, err = v.session.Resolve(ctx, apiVersion, ref.Resource.Kind)
	if err != nil {
		return nil, err
	}
	return v.Get(ctx, ref)
}

// Convert returns an object in another version, as the plugin that converts its kind gives it. It is nil if none does.
func (v *Preview) Convert(ctx context.Context, kind kube.Resource, object []byte) ([]byte, error) {
	for _, serving := range v.serving {
		if p := plan.Converting(kind.GroupKind(), serving); p != nil {
			p.AddExtensions(v.serving, nil, nil)
			return v.reviewer().Convert(ctx, kind.GroupResource().String(), p, object, kind.APIVersion())
		}
	}
	return nil, nil
}

// ConvertFor is [Preview.Convert] to the version of a type, which may be bound.
func (v *Preview) ConvertFor(ctx context.Context, t *providertype.Preview, object []byte) ([]byte, error) {
	if t.Plan.Binding == nil {
		return v.Convert(ctx, t.Plan.Resource, object)
	}
	return v.reviewer().Convert(ctx, t.Name, t.Plan, object, t.Plan.Resource.APIVersion())
}

// CheckConversion says why the host would refuse a served artifact for what it does to stored objects.
func (v *Preview) CheckConversion(ctx context.Context, artifact *plugin.Artifact) error {
	convert := func(shipped crd.Shipped, object []byte, apiVersion string) ([]byte, error) {
		return v.Convert(ctx, kube.Resource{Group: shipped.Group, Version: path.Base(apiVersion), Kind: shipped.Kind, Plural: shipped.Plural}, object)
	}
	return installer.ForPlugin(v.session, artifact.Name).CheckConversion(ctx, artifact.CRDs, artifact.Provides, convert, nil)
}

// Admit runs a stage as if an object in the type's version were being created.
func (v *Preview) Admit(ctx context.Context, t *providertype.Preview, stage abi.Stage, object []byte) (review.Result, error) {
	return v.Review(ctx, t, stage, abi.Request{Operation: abi.OperationCreate, DryRun: v.dryRun}, object)
}

// Review is [Preview.Admit] for any request.
func (v *Preview) Review(ctx context.Context, t *providertype.Preview, stage abi.Stage, asked abi.Request, object []byte) (result review.Result, err error) {
	request := review.Request{Type: t.Name, Plan: t.Plan, Stage: stage, Request: asked}
	request.Resource, request.Object, err = review.ParseObject(object, t.Plan.Resource.Plural)
	if err != nil {
		return result, err
	}
	return v.reviewer().Review(ctx, request), nil
}

// ReplayReview runs the recording of a request again.
func (v *Preview) ReplayReview(ctx context.Context, r *record.Recording, player *record.Player) (result review.Result, err error) {
	request := review.Request{Type: r.Type, Stage: r.Stage, Request: *r.Request, Player: player}
	request.Resource, request.Object, err = review.ParseObject(r.Object, r.Kinds[0].Plural)
	if err != nil {
		return result, fmt.Errorf("the recording's object cannot be used: %w", err)
	}
	key := plugin.TypeKey{GroupKind: request.Resource.GroupKind(), Provider: r.Provider}
	provider, _ := plan.ChooseProvider(key, r.Spec.Binding, v.serving, "", nil)
	if entry, _ := v.serving[provider].Entry(key, r.Spec.Binding != nil); entry == nil {
		return result, fmt.Errorf("no module provides %s any more", r.Type)
	}
	request.Plan = plan.New(key, r.Spec.Binding, provider, v.serving[provider])
	request.Plan.Disabled = r.Spec.DisabledPhases
	request.Plan.AddExtensions(v.serving, nil, nil)
	return v.reviewer().Review(ctx, request), nil
}
