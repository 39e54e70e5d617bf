package plugin

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator/informer"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Artifact is a module that has loaded.
type Artifact struct {
	Module *sandbox.Module
	*Description
	// Native is set under sdktest, whose process runs the phases. Module is then empty.
	Native Native
}

// Native is stagehost_run outside the sandbox.
type Native func(ctx context.Context, input []byte, host sandbox.Host) (output []byte, err error)

// NewNative checks the description of a plugin that is not a module.
func NewNative(description []byte, run Native) (*Artifact, error) {
	parsed, err := parseDescription(description)
	return &Artifact{Module: &sandbox.Module{}, Description: parsed, Native: run}, err
}

// Load compiles a module, and checks its description.
func Load(ctx context.Context, engine *sandbox.Engine, wasm []byte, limits sandbox.Limits) (*Artifact, error) {
	module, err := engine.Load(ctx, wasm, limits)
	if fault, bare := err.(*sandbox.Fault); bare { //nolint:errorlint // a wrapped one has its subject
		err = fmt.Errorf("it %w", fault)
	}
	if err != nil {
		return nil, err
	}
	description, err := parseDescription(module.Description())
	if err != nil {
		module.Retire()
		return nil, err
	}
	return &Artifact{Module: module, Description: description}, nil
}

// Version is an artifact with the settings that it runs under. It does not change once made.
type Version struct {
	*Artifact
	Revision v1alpha1.Revision
	Limits   sandbox.Limits
	Caller   *hostcall.Plugin
	// Granted is nil if the plugin gets what it asks for.
	Granted *v1alpha1.Grants
	// Key stands for Revision, and Rights for the grants, the account and the HTTP settings.
	Key    rollout.Version
	Rights string
}

// ID differs between any two versions that could behave differently.
func (v *Version) ID() string { return v.Key.Digest + v.Key.Settings + v.Rights }

// String is how messages name the version.
func (v *Version) String() string { return NameRevision(v.Revision) }

// Config is the JSON object that the version's phases are given.
func (v *Version) Config() []byte {
	if config := v.Revision.Config; config != nil && len(config.Raw) > 0 {
		return config.Raw
	}
	return []byte("{}")
}

// NameRevision is the version and the start of the digest.
func NameRevision(r v1alpha1.Revision) string {
	short := r.Digest[:min(len(r.Digest), len("sha256:")+12)]
	if r.Version == "" {
		return short
	}
	return r.Version + " (" + short + ")"
}

// Fingerprint is the digest of API values.
func Fingerprint(values ...any) string {
	data, _ := json.Marshal(values) // API types
	var canonical any               // config is raw JSON, whose keys may be in any order
	if json.Unmarshal(data, &canonical) == nil {
		data, _ = json.Marshal(canonical)
	}
	return sandbox.Digest(data)
}

// RolloutKey is the zero version for a nil revision.
func RolloutKey(r *v1alpha1.Revision) rollout.Version {
	if r == nil {
		return rollout.Version{}
	}
	return rollout.Version{Digest: r.Digest, Settings: Fingerprint(r.Config, r.Limits)}
}

// SameVersion reports whether two revisions, which may be nil, run alike.
func SameVersion(a, b *v1alpha1.Revision) bool { return RolloutKey(a) == RolloutKey(b) }

// MissingGrants is a version that asks for more than its Plugin grants.
type MissingGrants struct{ Missing []string }

func (m *MissingGrants) Error() string {
	return "it asks for more than it is granted; add to spec.grants: " + strings.Join(m.Missing, "; ")
}

// Network is how versions reach other servers. The zero value does for one with no client certificate.
type Network struct {
	Dialer egress.Dialer
	// Certificates reads a client certificate from a Secret.
	Certificates func(ctx context.Context, secret v1alpha1.SecretReference) (*tls.Certificate, error)
	// StandIn may be nil.
	StandIn hostcall.StandIn
}

// Under returns the artifact with the settings of a Plugin.
func (a *Artifact) Under(spec v1alpha1.PluginSpec, network Network) (*Version, error) {
	if spec.Source != nil {
		spec.Grants = grant.Explicit(spec.Grants)
	}
	return NewVersion(a, v1alpha1.Revision{Digest: a.Module.Digest(), Version: a.Version, Config: spec.Config, Limits: spec.Limits}, spec, network)
}

// NewVersion takes config and limits from the revision, but rights always from the present spec, so that falling
// back to an older version cannot bring back a grant that was withdrawn.
func NewVersion(artifact *Artifact, revision v1alpha1.Revision, spec v1alpha1.PluginSpec, network Network) (*Version, error) {
	rights := RightsOf(spec)
	limits, err := ResolveLimits(revision.Limits)
	if err != nil {
		return nil, err
	}
	if err := artifact.Module.Fits(limits.Sandbox); err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	if revision.Source != "" { // only the plugin directory is trusted
		spec.Grants = grant.Explicit(spec.Grants)
	}
	grants := grant.New(artifact.Name, artifact.Asked, spec.Grants)
	grants.IsImported = artifact.Operator != nil
	if missing := grants.Missing(); len(missing) > 0 {
		return nil, &MissingGrants{missing}
	}
	options := fetch.Options{Proxy: spec.HTTP.Proxy, CABundle: spec.HTTP.CABundle, Dialer: network.Dialer}
	if secret := spec.HTTP.ClientCertificate; secret.Name != "" {
		options.ClientCertificate = func(ctx context.Context) (*tls.Certificate, error) { return network.Certificates(ctx, secret) }
	}
	client, err := fetch.New(options)
	if err != nil {
		return nil, fmt.Errorf("spec.http.%w", err)
	}
	var informers *informer.Set
	if artifact.Operator != nil {
		informers = &informer.Set{}
	}
	return &Version{
		Artifact: artifact, Revision: revision, Granted: spec.Grants, Limits: limits.Sandbox, Key: RolloutKey(&revision), Rights: rights,
		Caller: &hostcall.Plugin{
			Name: artifact.Name, Grants: grants, Limits: limits.Calls, Cache: hostcall.NewCache(limits.Cache), HTTP: client,
			Dialer: network.Dialer, StandIn: network.StandIn, Informers: informers,
			Identity: kube.IdentityOf(path.Join(spec.ServiceAccount.Namespace, spec.ServiceAccount.Name)),
		},
	}, nil
}

// RightsOf is the fingerprint of what a spec lets a plugin do.
func RightsOf(spec v1alpha1.PluginSpec) string {
	return Fingerprint(spec.Grants, spec.HTTP, spec.ServiceAccount)
}

// IsRestricted reports whether a spec gives fewer rights than a file in the plugin directory has by default.
func IsRestricted(spec v1alpha1.PluginSpec) bool {
	return spec.Grants != nil || spec.Source != nil || spec.ServiceAccount.Name != ""
}
