package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/api"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/manifest"
	"github.com/stagehost/stagehost/sdk"
)

const apiVersion = "operator.cluster.x-k8s.io/v1alpha2"

// provider is an object of any of the seven kinds.
type provider struct {
	sdk.Metadata
	Spec   api.Spec   `json:"spec"`
	Status api.Status `json:"status"`
}

type (
	group = sdk.Group[*provider]
	step  = func(context.Context, *group) error
)

// kind is what tells the provider kinds apart, besides their own checks.
type kind struct {
	Name string
	// Type is the kind in the names of ConfigMaps and OCI files, and LabelPrefix in its objects' provider label.
	Type, LabelPrefix string
}

// provider assembles the kind's pipeline around its own checks.
func (k kind) provider(checks sdk.PhaseList[*provider], fits contractCheck) sdk.Provider[*provider] {
	installing := func(name, reason string, run step) sdk.Phase[*provider] {
		return sdk.Named(name, reporting(conditionInstalled, reason, run))
	}
	return sdk.Provider[*provider]{
		APIVersion: apiVersion, Kind: k.Name, Finalizer: "provider.cluster.x-k8s.io",
		Mutate:          sdk.Phases(sdk.Named("default", defaultNamespaces).Optional()),
		PreflightChecks: sdk.Phases(check("version", checkVersion)).Append(checks...).InsertAfter(checks[0].Name, check("source", k.checkSource)),
		ReconcileNormal: sdk.Phases(
			installing("fetch", reasonFetch, k.fetch).Memoized("spec.version", "spec.fetchConfig", "spec.configSecret"),
			sdk.Named("contract", k.contract(fits)),
			installing("render", reasonFetch, k.render).Memoized("spec.configSecret", "spec.additionalManifests", "spec.patches"),
			installing("customise", reasonCustomisation, customiseDeployments).Memoized("spec.deployment", "spec.manager", "spec.additionalDeployments"),
			installing("patch", reasonPatch, applyPatches).Memoized("spec.manifestPatches", "spec.patches"),
			installing("override-images", reasonImageOverride, k.overrideImages).Memoized(),
			sdk.Named("install", k.install),
			sdk.Named("inventory", k.inventory),
		),
		ReportStatus:    sdk.Phases(sdk.Named("ready", k.ready)),
		ReconcileDelete: sdk.Phases(installing("uninstall", reasonDeletion, k.uninstall)),
	}
}

// defaultNamespaces is cluster-api-operator's webhook. A pass does not depend on it.
func defaultNamespaces(_ context.Context, g *sdk.Group[*provider]) error {
	for _, ref := range []*api.Reference{g.Object.Spec.ConfigSecret, g.Object.Spec.AdditionalManifests} {
		if ref != nil && ref.Namespace == "" {
			ref.Namespace = g.Object.Namespace
		}
	}
	return nil
}

// label is the value of the provider label on a provider's objects.
func (k kind) label(p *provider) string { return k.LabelPrefix + p.Name }

func (k kind) selector(p *provider) abi.Selector {
	return abi.Selector(manifest.LabelClusterctl + "," + manifest.LabelProvider + "=" + k.label(p))
}

// peer is what one provider needs to know of another.
type peer struct {
	sdk.Metadata
	Status api.Status `json:"status"`
}

func (p peer) String() string { return p.Kind + " " + p.Namespace + "/" + p.Name }

// list returns the providers of the kind by their claim to be the one: the installed, and then the oldest.
func (k kind) list(ctx context.Context, g *group) ([]peer, error) {
	var peers []peer
	err := g.Kube.List(ctx, abi.ListRequest{APIVersion: apiVersion, Kind: k.Name, AllNamespaces: true}, &peers)
	if sdk.ReasonOf(err) == abi.ReasonNoKindMatch {
		return nil, nil
	}
	// Creation times are whole seconds. Within one, the finalizer shows which passed its checks first.
	slices.SortStableFunc(peers, func(a, b peer) int {
		return cmp.Or(min(len(b.Status.InstalledVersion), 1)-min(len(a.Status.InstalledVersion), 1),
			a.CreationTimestamp.Compare(b.CreationTimestamp), min(len(b.Finalizers), 1)-min(len(a.Finalizers), 1))
	})
	return peers, err
}

// config is the plugin's, in the form of clusterctl.yaml.
type config struct {
	Providers []struct {
		Name string `json:"name"`
		Type string `json:"type"`
		URL  string `json:"url"`
	} `json:"providers"`
	Images      manifest.ImageOverrides `json:"images"`
	GitHubHosts []string                `json:"githubHosts"`
	// ClusterctlInventory has each provider entered where clusterctl looks for it.
	ClusterctlInventory bool `json:"clusterctlInventory"`
}
