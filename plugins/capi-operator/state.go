package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/api"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/manifest"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
)

// The state keys. Extensions rely on them, as README.md describes.
const (
	keyRelease     = "release"
	keyComponents  = "components"
	keyObjects     = "objects"
	keyHoldUpgrade = "hold-upgrade"
	keyHeldVersion = "held-version"
)

// fetched is the value of keyRelease.
type fetched struct {
	Version  string           `json:"version"`
	Metadata release.Metadata `json:"metadata"`
}

// need reads a key that an earlier phase sets, unless that phase was disabled or replaced.
func need(g *group, key string, into any) error {
	found, err := g.State.Get(key, into)
	if err == nil && !found {
		return fmt.Errorf("no earlier phase has set state key capi-operator/%s", key)
	}
	return err
}

func editObjects(g *group, edit func([]manifest.Object) error) error {
	var documents []json.RawMessage
	if err := need(g, keyObjects, &documents); err != nil {
		return err
	}
	objects := manifest.FromJSON(documents)
	if err := edit(objects); err != nil {
		return err
	}
	return g.State.Set(keyObjects, manifest.ToJSON(objects))
}

func getObject(ctx context.Context, g *group, ref abi.ObjectRef) (manifest.Object, error) {
	var object json.RawMessage
	err := g.Kube.Get(ctx, ref, &object)
	return manifest.Object(object), err
}

// getReferenced reads the Secret or ConfigMap that a field of the spec names.
func getReferenced(ctx context.Context, g *group, field, kind string, ref *api.Reference, into any) error {
	namespace := cmp.Or(ref.Namespace, g.Object.Namespace)
	if err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: ref.Name}, into); err != nil {
		return fmt.Errorf("spec.%s, in namespace %s: %w", field, namespace, err)
	}
	return nil
}

func configSecret(ctx context.Context, g *group) (map[string]string, error) {
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	if ref := g.Object.Spec.ConfigSecret; ref != nil {
		if err := getReferenced(ctx, g, "configSecret", "Secret", ref, &secret); err != nil {
			return nil, err
		}
	}
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values, nil
}

// decodeOne reads a YAML text of one document. An empty text gives "".
func decodeOne(g *group, text string) (manifest.Object, error) {
	documents, err := g.Codec.DecodeYAML([]byte(text))
	switch {
	case err != nil || len(documents) == 0:
		return "", err
	case len(documents) > 1:
		return "", fmt.Errorf("it has %d documents, and may have one", len(documents))
	}
	return manifest.Object(documents[0]), nil
}

func decodeInto(g *group, text string, into any) error {
	document, err := decodeOne(g, text)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(cmp.Or(document, "null")), into)
}
