package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/record"
)

// Replay says what to run again.
type Replay struct {
	Options
	Recording *record.Recording
	// Modules are files to run in place of the recorded plugins of the same names.
	Modules []string
}

// Replayed is how a recorded pass went the second time.
type Replayed struct {
	Recorded v1alpha1.Verdict    `json:"recorded"`
	Pass     v1alpha1.PassReport `json:"pass"`
	// Stack is that of the first panic, if there was one.
	Stack      []string           `json:"stack,omitempty"`
	Departures []record.Departure `json:"departures"`
	Redacted   bool               `json:"redacted"`
}

// Run runs the pass on an offline cluster that holds what the recorded one read.
func (r Replay) Run(ctx context.Context) (*Replayed, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cluster, err := r.cluster()
	if err != nil {
		return nil, fmt.Errorf("the recording's objects cannot be used: %w", err)
	}
	v, err := app.NewPreview(ctx, cluster.Config(), false, r.Log)
	if err == nil {
		err = r.serve(ctx, v)
	}
	if err != nil {
		return nil, err
	}
	player := record.NewPlayer(r.Recording)
	run := r.pass
	if r.Recording.Request != nil {
		run = r.review
	}
	pass, err := run(ctx, v, player)
	if pass == nil || pass.Tape == nil {
		return nil, cmp.Or(err, errors.New("the host would now leave the object alone"))
	}
	result := &Replayed{Recorded: r.Recording.Verdict, Pass: pass.PassReport, Departures: append([]record.Departure{}, player.Departures()...), Redacted: r.Recording.Redacted}
	var again record.Recording
	pass.Tape.Fill(&again)
	if i := slices.IndexFunc(again.Phases, func(p *record.Phase) bool { return p.Stack != nil }); i >= 0 {
		result.Stack = again.Phases[i].Stack
	}
	return result, nil
}

func (r Replay) object() (ref kube.Ref) {
	kind := schema.FromAPIVersionAndKind(r.Recording.Kinds[0].APIVersion, r.Recording.Kinds[0].Kind)
	ref.Resource = kube.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}
	ref.Key.Namespace = gjson.GetBytes(r.Recording.Object, "metadata.namespace").Str
	ref.Key.Name = gjson.GetBytes(r.Recording.Object, "metadata.name").Str
	return ref
}

func (r Replay) review(ctx context.Context, v *app.Preview, player *record.Player) (*app.PreviewPass, error) {
	result, err := v.ReplayReview(ctx, r.Recording, player)
	report := reportOf(r.Recording.Type, r.object(), result)
	report.Began = metav1.NewMicroTime(r.Recording.Began)
	return &app.PreviewPass{PassReport: report, Tape: result.Tape}, err
}

func (r Replay) pass(ctx context.Context, v *app.Preview, player *record.Player) (*app.PreviewPass, error) {
	types, err := v.Types(ctx)
	if err != nil {
		return nil, err
	}
	kind := r.Recording.Kinds[0]
	i := slices.IndexFunc(types, func(t *providertype.Preview) bool {
		return t.Key == plugin.KeyOf(kind.APIVersion, kind.Kind, r.Recording.Provider)
	})
	if i < 0 {
		return nil, fmt.Errorf("no module provides %s any more", r.Recording.Type)
	}
	if types[i].Problem != nil {
		return nil, types[i].Problem
	}
	return v.Pass(ctx, types[i], r.object(), player)
}

func (r Replay) cluster() (*offline.Cluster, error) {
	cluster := offline.New()
	cluster.Serve(offline.Kind{GroupVersionKind: v1alpha1.GroupVersion.WithKind("ProviderType"), Plural: "providertypes", HasStatus: true})
	for _, kind := range r.Recording.Kinds {
		cluster.Serve(offline.Kind{
			GroupVersionKind: schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind), Plural: kind.Plural, Namespaced: kind.Namespaced, HasStatus: kind.HasStatus,
		})
	}
	providerType, err := json.Marshal(v1alpha1.ProviderType{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ProviderType"}, ObjectMeta: metav1.ObjectMeta{Name: r.Recording.Type}, Spec: r.Recording.Spec,
	})
	if err == nil {
		err = cluster.Add(providerType, "")
	}
	if err == nil && r.Recording.Request == nil { // that of a request is not stored
		err = cluster.Add(r.Recording.Object, "")
	}
	for _, object := range r.Recording.World() {
		_ = cluster.Add(object, "") // what was masked beyond use is only missing from the guesses
	}
	return cluster, err
}

func (r Replay) serve(ctx context.Context, v *app.Preview) error {
	mended := map[string][]byte{}
	if len(r.Modules) > 0 { // a module's name is not known until it has started, and it must start as it did then
		engine := r.engine()
		defer engine.Close()
		for _, path := range r.Modules {
			m, err := loadPath(ctx, engine, path)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(r.Recording.Plugins, func(p *record.Plugin) bool { return p.Name == m.Name }) {
				return fmt.Errorf("%s is plugin %s, which had no part in the recorded pass", path, m.Name)
			}
			mended[m.Name], err = os.ReadFile(path)
			if err != nil {
				return err
			}
		}
	}
	for _, plugin := range r.Recording.Plugins {
		wasm, err := mended[plugin.Name], error(nil)
		if wasm == nil {
			wasm, err = plugin.Module()
			if err != nil {
				return err
			}
		}
		engine := r.engineStarting(plugin.StartUp)
		context.AfterFunc(ctx, engine.Close)
		artifact, err := load(ctx, engine, wasm, plugin.Limits)
		if err != nil {
			return fmt.Errorf("plugin %s does not load: %w", plugin.Name, err)
		}
		if err := v.Serve(artifact, v1alpha1.PluginSpec{Config: plugin.Config, Limits: plugin.Limits, Grants: plugin.Grants}); err != nil {
			return err
		}
	}
	return nil
}
