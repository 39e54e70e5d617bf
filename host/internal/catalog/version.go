package catalog

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Artifact is a module that has loaded.
type Artifact struct {
	Module *sandbox.Module
	*Description
}

// Version is an artifact with the settings that it runs under. It does not change once made.
type Version struct {
	*Artifact
	Revision v1alpha1.Revision
	Limits   sandbox.Limits
	Caller   *hostcall.Plugin
	// Granted is nil if the plugin gets what it asks for.
	Granted *v1alpha1.Grants

	key    rollout.Version // of Revision
	rights string          // of the grants, the account and the HTTP settings
}

// ID differs between any two versions that could behave differently.
func (v *Version) ID() string { return v.key.Digest + v.key.Settings + v.rights }

// String is how messages name the version.
func (v *Version) String() string { return NameRevision(v.Revision) }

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

// keyOf is the zero version for a nil revision.
func keyOf(r *v1alpha1.Revision) rollout.Version {
	if r == nil {
		return rollout.Version{}
	}
	return rollout.Version{Digest: r.Digest, Settings: Fingerprint(r.Config, r.Limits)}
}

// SameVersion reports whether two revisions, which may be nil, run alike.
func SameVersion(a, b *v1alpha1.Revision) bool { return keyOf(a) == keyOf(b) }

// MissingGrants is a version that asks for more than its Plugin grants.
type MissingGrants struct{ Missing []string }

func (m *MissingGrants) Error() string {
	return "it asks for more than it is granted; add to spec.grants: " + strings.Join(m.Missing, "; ")
}

// Certificates reads a client certificate from a Secret.
type Certificates func(ctx context.Context, secret v1alpha1.SecretReference) (*tls.Certificate, error)

// Under returns the artifact with the settings of a Plugin.
func (a *Artifact) Under(spec v1alpha1.PluginSpec, certificates Certificates) (*Version, error) {
	if spec.Source != nil {
		spec.Grants = grant.Explicit(spec.Grants)
	}
	return newVersion(a, v1alpha1.Revision{Digest: a.Module.Digest(), Version: a.Version, Config: spec.Config, Limits: spec.Limits}, spec, certificates)
}

// newVersion takes config and limits from the revision, but rights always from the present spec, so that falling
// back to an older version cannot bring back a grant that was withdrawn.
func newVersion(artifact *Artifact, revision v1alpha1.Revision, spec v1alpha1.PluginSpec, certificates Certificates) (*Version, error) {
	rights := rightsOf(spec)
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
	if missing := grants.Missing(); len(missing) > 0 {
		return nil, &MissingGrants{missing}
	}
	options := fetch.Options{Proxy: spec.HTTP.Proxy, CABundle: spec.HTTP.CABundle}
	if secret := spec.HTTP.ClientCertificate; secret.Name != "" {
		options.ClientCertificate = func(ctx context.Context) (*tls.Certificate, error) { return certificates(ctx, secret) }
	}
	client, err := fetch.New(options)
	if err != nil {
		return nil, fmt.Errorf("spec.http.%w", err)
	}
	return &Version{
		Artifact: artifact, Revision: revision, Granted: spec.Grants, Limits: limits.Sandbox, key: keyOf(&revision), rights: rights,
		Caller: &hostcall.Plugin{
			Name: artifact.Name, Grants: grants, Limits: limits.Calls, Cache: hostcall.NewCache(limits.Cache), HTTP: client,
			Identity: kube.IdentityOf(path.Join(spec.ServiceAccount.Namespace, spec.ServiceAccount.Name)),
		},
	}, nil
}

func rightsOf(spec v1alpha1.PluginSpec) string {
	return Fingerprint(spec.Grants, spec.HTTP, spec.ServiceAccount)
}

// Limits are a Plugin's limits with the defaults filled in.
type Limits struct {
	Sandbox sandbox.Limits
	Calls   hostcall.Limits
	Cache   int64
}

// ResolveLimits checks limits and fills in the defaults.
func ResolveLimits(l v1alpha1.Limits) (Limits, error) {
	var err error
	check := func(name string, value, most int64) int64 {
		if value <= 0 || value > most {
			err = cmp.Or(err, fmt.Errorf("spec.limits.%s must be above zero, and a size at most %s", name, sandbox.Size(2<<30)))
		}
		return value
	}
	size := func(name string, q *resource.Quantity, fallback int64) int64 {
		if q == nil {
			return fallback
		}
		return check(name, q.Value(), 2<<30)
	}
	duration := func(name string, d *metav1.Duration, fallback time.Duration) time.Duration {
		if d == nil {
			return fallback
		}
		return time.Duration(check(name, int64(d.Duration), 1<<60))
	}
	count := func(name string, n *int32, fallback int) int {
		if n == nil {
			return fallback
		}
		return int(check(name, int64(*n), 1<<31))
	}
	memory := size("memory", l.Memory, 128<<20)
	limits := Limits{
		Sandbox: sandbox.Limits{
			ModuleSize: size("moduleSize", l.ModuleSize, 64<<20), Memory: memory, Stack: size("stack", l.Stack, 8<<20),
			Output: size("output", l.Output, 1<<20), Logs: size("logs", l.Logs, 256<<10), Timeout: duration("timeout", l.Timeout, 10*time.Second),
		},
		Calls: hostcall.Limits{
			HostCalls: count("hostCalls", l.HostCalls, 10_000), Events: count("events", l.Events, 20), Watches: count("watches", l.Watches, 50),
			CELCost: count("celCost", l.CELCost, 10_000_000),
			Memory:  memory, State: size("state", l.State, 16<<20), Codec: size("codec", l.Codec, 32<<20),
			HTTPBody: size("httpBody", l.HTTPBody, 16<<20), HTTPTimeout: duration("httpTimeout", l.HTTPTimeout, 30*time.Second),
		},
		Cache: size("cache", l.Cache, 32<<20),
	}
	return limits, err
}
