package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/api"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/manifest"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/source"
	"github.com/stagehost/stagehost/sdk"
)

const (
	labelManaged         = "managed-by.operator.cluster.x-k8s.io"
	annotationSource     = labelPrefix + "source"
	annotationCompressed = labelPrefix + "compressed"
	maxConfigMap         = 1 << 20

	firstPause, maxPause, maxRetryAfter = time.Second, 5 * time.Minute, time.Hour
)

// remote returns the source of a provider that has no selector, and its address.
func (k kind) remote(g *group, client *source.Client) (from source.Source, address string, err error) {
	var settings config
	if err := g.Config(&settings); err != nil {
		return nil, "", err
	}
	c := *cmp.Or(client, &source.Client{})
	c.Type, c.Name, c.GitHubHosts = k.Type, g.Object.Name, settings.GitHubHosts
	c.DefaultFile = cmp.Or(k.LabelPrefix, k.Type+"-") + "components.yaml"

	address = source.Known(k.label(g.Object))
	for _, entry := range settings.Providers {
		if entry.Type == k.Name && entry.Name == g.Object.Name {
			address = entry.URL
		}
	}
	fetch := cmp.Or(g.Object.Spec.FetchConfig, &api.FetchConfig{})
	switch address = cmp.Or(fetch.OCI, fetch.URL, address); address {
	case "":
		return nil, "", sdk.Stop(reasonFetchConfig, "no %s named %s is known; set url, oci or selector in spec.fetchConfig", k.Name, g.Object.Name)
	case fetch.OCI:
		from, err = c.ForOCI(address)
	default:
		from, err = c.ForURL(address)
	}
	if err != nil {
		return nil, "", sdk.Stop(reasonFetchConfig, "the provider's url or oci is wrong: %w", err)
	}
	return from, address, nil
}

func (k kind) downloadName(p *provider, version string) string {
	return strings.ToLower(strings.ReplaceAll(k.Type+"-"+p.Name+"-"+version, "+", "-"))
}

// downloaded returns the ConfigMap of a download, and makes it first if need be.
func (k kind) downloaded(ctx context.Context, g *group) (stored, error) {
	secret, err := configSecret(ctx, g)
	if err != nil {
		return stored{}, err
	}
	fetch := func(request abi.FetchRequest) (abi.FetchResult, error) { return g.Fetch(ctx, request) }
	from, address, err := k.remote(g, &source.Client{Fetch: fetch, Secret: secret})
	if err != nil {
		return stored{}, err
	}
	address, _, _ = strings.Cut(address, "?") // the query may be a signature
	version := g.Object.Spec.Version
	if version != "" {
		// One that cluster-api-operator made may not say where it came from.
		if existing, found, err := k.existing(ctx, g, version); err != nil || found && cmp.Or(existing.Annotations[annotationSource], address) == address {
			return existing, err
		}
	}

	var files source.Files
	err = paced(g, fmt.Sprint(g.Object.UID, address, version, secret), func() (err error) {
		version, files, err = download(g, from, version)
		return err
	})
	if err != nil {
		return stored{}, err
	}
	return k.store(ctx, g, version, address, files)
}

// downloadedBefore is downloaded for a held version. The spec's source may have moved on to the next, so it is not asked.
func (k kind) downloadedBefore(ctx context.Context, g *group) (stored, error) {
	version := g.Object.Spec.Version
	existing, found, err := k.existing(ctx, g, version)
	if err == nil && !found {
		const format = "the upgrade is held, and ConfigMap %s with the installed release is gone; set spec.version and its source back to %s"
		err = sdk.Stop(reasonFetch, format, k.downloadName(g.Object, version), version)
	}
	return existing, err
}

func (k kind) existing(ctx context.Context, g *group, version string) (_ stored, found bool, err error) {
	object, err := getObject(ctx, g, abi.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Name: k.downloadName(g.Object, version)})
	if sdk.IsNotFound(err) {
		return stored{}, false, nil
	}
	if err != nil {
		return stored{}, false, err
	}
	configMap, err := storedIn(object)
	if err == nil && configMap.Labels[labelManaged] != "true" {
		err = fmt.Errorf("ConfigMap %s is in the way of the download; delete it, or use it with spec.fetchConfig.selector", configMap.Name)
	}
	return configMap, true, err
}

// download takes, for an empty version, the newest whose contract can be installed.
func download(g *group, from source.Source, wanted string) (version string, files source.Files, err error) {
	versions := []string{wanted}
	if wanted == "" {
		if versions, err = from.Versions(); err != nil {
			return "", files, err
		}
	}
	for _, version = range versions {
		var metadata release.Metadata
		if files, err = from.Download(version); err != nil {
			return "", files, err
		}
		if err := decodeInto(g, string(files.Metadata), &metadata); err != nil {
			return "", files, fmt.Errorf("metadata.yaml of %s: %w", version, err)
		}
		if _, err = metadata.Contract(version); err == nil {
			return version, files, nil
		}
	}
	return "", files, sdk.Retry(reasonIncompatible, "%w", err)
}

// failure is a download that is not to be tried again yet.
type failure struct {
	Reason, Message string
	BadToken        bool
	Pause           time.Duration
	Until           time.Time
}

// paced leaves a server alone after a failure, whatever else wakes the provider, until the inputs change.
func paced(g *group, inputs string, try func() error) error {
	key := fmt.Sprintf("failure-%x", sha256.Sum256([]byte(inputs)))
	var last failure
	if _, err := g.Cache.Get(key, &last); err != nil {
		return err
	}
	if !time.Now().Before(last.Until) {
		err := try()
		if err == nil {
			return g.Cache.Set(key, nil, 0)
		}
		last = failure{Reason: reasonFetch, Message: err.Error(), Pause: min(max(2*last.Pause, firstPause), maxPause)}
		if _, reason := sdk.OutcomeOf(err); reason == reasonIncompatible {
			last.Reason = reason
		}
		if last.BadToken = errors.Is(err, source.ErrBadGitHubToken); last.BadToken {
			last.Reason = reasonGitHubToken
		}
		pause := last.Pause
		if status, ok := errors.AsType[*source.StatusError](err); ok {
			pause = max(pause, min(status.RetryAfter, maxRetryAfter))
		}
		last.Until = time.Now().Add(pause)
		if err := g.Cache.Set(key, last, pause+maxPause); err != nil {
			return err
		}
	}
	if last.BadToken {
		g.SetCondition(conditionPreflight, false, last.Reason, last.Message)
	}
	g.RequeueAfter(time.Until(last.Until))
	return sdk.Retry(last.Reason, "cannot download the release: %s", last.Message)
}

// store writes the ConfigMap that cluster-api-operator would, so that either can use the other's.
func (k kind) store(ctx context.Context, g *group, version, address string, files source.Files) (stored, error) {
	p := g.Object
	configMap := struct {
		sdk.Metadata
		Data       map[string]string `json:"data"`
		BinaryData map[string][]byte `json:"binaryData,omitempty"`
	}{Data: map[string]string{"metadata": string(files.Metadata)}}
	configMap.Metadata = sdk.Metadata{APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: sdk.ObjectMeta{
		Name: k.downloadName(p, version),
		Labels: map[string]string{
			labelPrefix + "type": k.Type, labelPrefix + "name": p.Name, labelVersion: strings.ReplaceAll(version, "+", "_"), labelManaged: "true",
		},
		Annotations:     map[string]string{annotationSource: address},
		OwnerReferences: []sdk.OwnerReference{{APIVersion: p.APIVersion, Kind: p.Kind, Name: p.Name, UID: p.UID}},
	}}
	if fetch := p.Spec.FetchConfig; fetch != nil && fetch.OCI != "" {
		configMap.Labels[annotationSource] = "oci"
	}
	if len(files.Metadata)+len(files.Components) <= maxConfigMap && utf8.Valid(files.Components) {
		configMap.Data["components"] = string(files.Components)
	} else {
		packed, err := g.Codec.Gzip(files.Components)
		if err != nil {
			return stored{}, err
		}
		configMap.BinaryData, configMap.Annotations[annotationCompressed] = map[string][]byte{"components": packed}, "true"
	}

	old, found, err := k.existing(ctx, g, version)
	if err == nil && found {
		_, err = g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: abi.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Name: old.Name}, UID: old.UID})
	}
	if err != nil {
		return stored{}, err
	}
	encoded, _ := json.Marshal(configMap) // plain structs
	if err := g.Kube.Create(ctx, json.RawMessage(encoded)); err != nil {
		return stored{}, fmt.Errorf("storing the download in ConfigMap %s: %w", configMap.Name, err)
	}
	return stored{configMap.ObjectMeta, manifest.Object(encoded)}, nil
}
