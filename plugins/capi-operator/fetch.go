package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/manifest"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
	"github.com/stagehost/stagehost/sdk"
)

const (
	labelPrefix  = "provider.cluster.x-k8s.io/"
	labelVersion = labelPrefix + "version"
)

// stored is a ConfigMap that holds a release.
type stored struct {
	sdk.ObjectMeta
	object manifest.Object
}

func storedIn(configMap manifest.Object) (stored, error) {
	s := stored{object: configMap}
	return s, json.Unmarshal([]byte(configMap.Get("metadata").Raw), &s.ObjectMeta)
}

// version reads _ as +, which a label cannot hold.
func (s stored) version() string {
	return cmp.Or(strings.ReplaceAll(s.Labels[labelVersion], "_", "+"), s.Name)
}

// fetch puts the release in the state. It always comes from a ConfigMap: one of the user's, or that of a download.
func (k kind) fetch(ctx context.Context, g *group) error {
	isHeld, err := keepHeldVersion(g)
	if err != nil {
		return err
	}
	find := k.downloaded
	if isHeld {
		find = k.downloadedBefore
	}
	if fetch := g.Object.Spec.FetchConfig; fetch != nil && fetch.Selector != nil {
		find = selected
	}
	configMap, err := find(ctx, g)
	if err != nil {
		return err
	}
	result := fetched{Version: cmp.Or(g.Object.Spec.Version, configMap.version())}
	components, err := configMap.read(g, &result.Metadata)
	if err != nil {
		return fmt.Errorf("ConfigMap %s: %w", configMap.Name, err)
	}
	if g.Object.Spec.Version == "" {
		// So that nothing upgrades by itself.
		if err := g.Kube.MergePatch(ctx, g.Ref(), sdk.Object{"spec": sdk.Object{"version": result.Version}}); err != nil {
			return err
		}
	}
	return errors.Join(g.State.Set(keyRelease, result), g.State.Set(keyComponents, components))
}

func selected(ctx context.Context, g *group) (stored, error) {
	request := abi.ListRequest{APIVersion: "v1", Kind: "ConfigMap"}
	selector, _ := json.Marshal(g.Object.Spec.FetchConfig.Selector) // plain structs
	if err := request.LabelSelector.UnmarshalJSON(selector); err != nil {
		return stored{}, fmt.Errorf("spec.fetchConfig.selector: %w", err)
	}
	var items []json.RawMessage
	if err := g.Kube.List(ctx, request, &items); err != nil {
		return stored{}, err
	}
	if len(items) == 0 {
		return stored{}, fmt.Errorf("no ConfigMap in namespace %s has the labels %s", g.Object.Namespace, request.LabelSelector)
	}
	var matches []stored
	var versions []string
	for _, item := range manifest.FromJSON(items) {
		match, err := storedIn(item)
		if err != nil {
			return stored{}, err
		}
		matches, versions = append(matches, match), append(versions, match.version())
	}
	wanted := cmp.Or(g.Object.Spec.Version, slices.MaxFunc(versions, release.Compare))
	matches = slices.DeleteFunc(matches, func(s stored) bool {
		return !release.IsVersion(s.version()) || strings.TrimPrefix(s.version(), "v") != strings.TrimPrefix(wanted, "v")
	})
	switch len(matches) {
	case 0:
		return stored{}, sdk.Stop(reasonIncompatible, "no selected ConfigMap holds version %s; by their label %s, or else their name, they hold %s",
			cmp.Or(g.Object.Spec.Version, "of the form v1.2.3"), labelVersion, strings.Join(versions, ", "))
	case 1:
		return matches[0], nil
	}
	return stored{}, fmt.Errorf("ConfigMaps %s and %s both hold version %s; narrow the selector", matches[0].Name, matches[1].Name, wanted)
}

func (s stored) read(g *group, metadata *release.Metadata) (components string, err error) {
	text, err := s.text(g, "metadata")
	if err != nil {
		return "", err
	}
	if err := decodeInto(g, text, metadata); err != nil {
		return "", fmt.Errorf("key metadata: %w", err)
	}
	return s.text(g, "components")
}

// text goes by the content, so that a gzipped key works without its annotation.
func (s stored) text(g *group, key string) (string, error) {
	encoded := s.object.Get("binaryData." + key).Str
	if encoded == "" {
		if text := s.object.Get("data." + key).Str; text != "" {
			return text, nil
		}
		return "", fmt.Errorf("key %s is missing or empty", key)
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && strings.HasPrefix(string(data), "\x1f\x8b") {
		data, err = g.Codec.Gunzip(data)
	}
	if err != nil {
		return "", fmt.Errorf("key %s: %w", key, err)
	}
	return string(data), nil
}
