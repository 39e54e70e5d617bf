package source

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// The reasons of a [Refusal].
const (
	ReasonPullFailed = "PullFailed"
	reasonInvalid    = "InvalidSource"
	reasonNotAllowed = "SourceNotAllowed"
	reasonSignature  = "SignatureRejected"
	reasonDigest     = "DigestMismatch"
)

// Refusal is a module that could be had, but must not be used.
type Refusal struct {
	Reason string
	error
}

func refuse(reason, format string, args ...any) error {
	return &Refusal{reason, fmt.Errorf(format, args...)}
}

// ReasonOf returns that of a [Refusal], or else [ReasonPullFailed].
func ReasonOf(err error) string {
	if refusal, is := errors.AsType[*Refusal](err); is {
		return refusal.Reason
	}
	return ReasonPullFailed
}

// PolicyOptions are what a host demands of every module that it pulls.
type PolicyOptions struct {
	// Of is whose demands messages call them. The default is "the host".
	Of string
	// AllowedSources are OCI repositories and https URLs, each with all that is below it. With none, any is allowed.
	AllowedSources    []string
	RequireSignatures bool
	// Signers, if it has any, must have signed too.
	Signers v1alpha1.Verification
	// TrustedRoot is Sigstore's JSON.
	TrustedRoot []byte
}

// Policy is checked for every module, wherever it is then read from. The zero value demands nothing.
type Policy struct {
	allowed  []string
	required bool
	signers  *signers
	root     root.TrustedMaterial
}

// NewPolicy checks the options.
func NewPolicy(options PolicyOptions) (p Policy, err error) {
	p.required = options.RequireSignatures
	for _, allowed := range options.AllowedSources {
		place, err := placeOf(allowed)
		if err != nil || strings.ContainsAny(allowed, "*@ ") {
			return p, fmt.Errorf("allowed source %q must be a prefix such as registry.example.com/team or https://example.com/plugins", allowed)
		}
		p.allowed = append(p.allowed, place)
	}
	if options.TrustedRoot != nil {
		p.root, err = root.NewTrustedRootFromJSON(options.TrustedRoot)
		if err != nil {
			return p, fmt.Errorf("the trusted root is not Sigstore's trusted_root.json: %w", err)
		}
	}
	if len(options.Signers.PublicKeys)+len(options.Signers.Identities) > 0 {
		p.signers, err = newSigners(cmp.Or(options.Of, "the host"), options.Signers, p.root)
	}
	return p, err
}

// placeOf gives a repository or a URL in a form that compares by prefix.
func placeOf(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = ociScheme + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return "", err
	}
	// A server may read more into a path than Go does, so one that could climb out of a prefix is refused.
	trimmed := cmp.Or(strings.TrimSuffix(u.Path, "/"), "/")
	if u.Scheme != "https" && u.Scheme+"://" != ociScheme || u.Host == "" || u.User != nil || path.Clean(trimmed) != trimmed || strings.ContainsAny(trimmed, `\;%`) {
		return "", errors.New("it must be oci:// or https://, with a plain path")
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), ":443") + strings.TrimSuffix(trimmed, "/") + "/", nil
}

func (p Policy) allow(location string) error {
	if len(p.allowed) == 0 {
		return nil
	}
	place, err := placeOf(location)
	if err == nil && slices.ContainsFunc(p.allowed, func(prefix string) bool { return strings.HasPrefix(place, prefix) }) {
		return nil
	}
	return refuse(reasonNotAllowed, "the host's --allowed-sources are only %s", strings.Join(p.allowed, ", "))
}

// demanded returns the groups of which each must have one signer. A version that has served was admitted under the
// Plugin's verification of that time, so only the host's demands hold it back.
func (p Policy) demanded(verification *v1alpha1.Verification, hasServed bool) (groups []*signers, _ error) {
	if p.signers != nil {
		groups = append(groups, p.signers)
	}
	lacking := p.required && p.signers == nil
	if verification == nil && lacking {
		return nil, refuse(reasonSignature, "the host requires signatures, and spec.verification does not say whose")
	}
	if verification == nil || hasServed && !lacking {
		return groups, nil
	}
	own, err := newSigners("spec.verification", *verification, p.root)
	if err != nil {
		return nil, &Refusal{reasonInvalid, err}
	}
	return append(groups, own), nil
}
