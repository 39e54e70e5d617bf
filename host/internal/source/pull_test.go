package source

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/testing/data"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/testenv/registry"
)

var module = []byte("\x00asm, as far as a puller can tell")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func push(t *testing.T, server *registry.Server, name string) string {
	t.Helper()
	repository, err := server.Repository(server.Host + "/" + name + ":1")
	must(t, err)
	pin, err := (&Repository{repository, "1"}).Push(t.Context(), module, name, "1", time.Time{})
	must(t, err)
	return pin
}

func signedBy(keys ...registry.Key) (v v1alpha1.Verification) {
	for _, key := range keys {
		v.PublicKeys = append(v.PublicKeys, key.PEM)
	}
	return v
}

// pull returns the reason of a failure, or nothing.
func pull(t *testing.T, server *registry.Server, cacheDir string, options PolicyOptions, r Request) (reason string) {
	t.Helper()
	policy, err := NewPolicy(options)
	must(t, err)
	if r.Home, r.Source.CABundle = "home", server.CA; r.MaxSize == 0 {
		r.MaxSize = 1 << 20
	}
	got, err := (&Puller{Policy: policy, CacheDir: cacheDir}).Pull(t.Context(), r)
	if err != nil {
		t.Log(err)
		return ReasonOf(err)
	}
	if !bytes.Equal(got, module) {
		t.Errorf("pulled %q", got)
	}
	return ""
}

func TestSignatures(t *testing.T) {
	ours, theirs, ctx := registry.NewKey(), registry.NewKey(), t.Context()
	another := digest.FromString("another artifact").String()
	for _, referrersAPI := range []bool{true, false} {
		s := registry.Start(t, referrersAPI)
		for i, tc := range []struct {
			name string
			sign func(pin string) error
			want string
		}{
			{"a bundle", func(pin string) error { return s.Sign(ctx, pin, ours) }, ""},
			{"a .sig tag", func(pin string) error { return s.SignUnderTag(ctx, pin, registry.DigestOf(pin), ours) }, ""},
			{"among others", func(pin string) error {
				return errors.Join(s.Attach(ctx, pin, registry.Signature, []byte("junk")), s.Sign(ctx, pin, ours), s.Sign(ctx, pin, theirs))
			}, ""},
			{"among many attestations", func(pin string) (err error) {
				for i := range 3 * maxSignatures {
					if err = errors.Join(err, s.Attach(ctx, pin, "scan", ours.Bundle(registry.DigestOf(pin), "scan"))); i == maxSignatures {
						err = errors.Join(err, s.Sign(ctx, pin, ours))
					}
				}
				return err
			}, ""},
			{"none", func(string) error { return nil }, reasonSignature},
			{"a bundle of another key", func(pin string) error { return s.Sign(ctx, pin, theirs) }, reasonSignature},
			{"a .sig tag of another key", func(pin string) error { return s.SignUnderTag(ctx, pin, registry.DigestOf(pin), theirs) }, reasonSignature},
			{"a bundle of another artifact", func(pin string) error {
				return s.Attach(ctx, pin, registry.Signature, ours.Bundle(another, registry.Signature))
			}, reasonSignature},
			{"a .sig tag of another artifact", func(pin string) error { return s.SignUnderTag(ctx, pin, another, ours) }, reasonSignature},
			{"an attestation", func(pin string) error {
				return s.Attach(ctx, pin, registry.Signature, ours.Bundle(registry.DigestOf(pin), "https://scanner.test/failed"))
			}, reasonSignature},
		} {
			t.Run(fmt.Sprint(tc.name, ", referrers API ", referrersAPI), func(t *testing.T) {
				pin := push(t, s, fmt.Sprint("case", i))
				must(t, tc.sign(pin))
				if got := pull(t, s, "", PolicyOptions{Signers: signedBy(ours)}, Request{Pin: pin}); got != tc.want {
					t.Errorf("got %q, want %q", got, tc.want)
				}
			})
		}
	}
}

func TestThePolicyHoldsForTheRegistryAndTheCacheAlike(t *testing.T) {
	s, ours, theirs, cache := registry.Start(t, true), registry.NewKey(), registry.NewKey(), t.TempDir()
	pin := push(t, s, "team/a")
	must(t, s.Sign(t.Context(), pin, ours))
	pull(t, s, cache, PolicyOptions{Signers: signedBy(ours)}, Request{Pin: pin})
	for _, tc := range []struct {
		name    string
		host    PolicyOptions
		request Request
		want    string
	}{
		{"no demands", PolicyOptions{}, Request{}, ""},
		{"required of nobody", PolicyOptions{RequireSignatures: true}, Request{}, reasonSignature},
		{"required, and the Plugin says whose", PolicyOptions{RequireSignatures: true}, Request{Verification: new(signedBy(theirs, ours))}, ""},
		{"a Plugin cannot add to the host's keys", PolicyOptions{Signers: signedBy(theirs)}, Request{Verification: new(signedBy(ours))}, reasonSignature},
		{"a Plugin can demand more", PolicyOptions{Signers: signedBy(ours)}, Request{Verification: new(signedBy(theirs))}, reasonSignature},
		{"what has served outlasts its Plugin's key", PolicyOptions{}, Request{Verification: new(signedBy(theirs)), HasServed: true}, ""},
		{"but not the host's", PolicyOptions{Signers: signedBy(theirs)}, Request{HasServed: true}, reasonSignature},
		{"a key that is none", PolicyOptions{}, Request{Verification: &v1alpha1.Verification{PublicKeys: []string{"x"}}}, reasonInvalid},
		{"below an allowed source", PolicyOptions{AllowedSources: []string{"other.test", s.Host + "/team"}}, Request{}, ""},
		{"beside one", PolicyOptions{AllowedSources: []string{s.Host + "/tea"}}, Request{HasServed: true}, reasonNotAllowed},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.request.Pin = pin
			for _, dir := range []string{"", cache} {
				s.Down.Store(dir != "")
				if got := pull(t, s, dir, tc.host, tc.request); got != tc.want {
					t.Errorf("with cache %q: got %q, want %q", dir, got, tc.want)
				}
			}
		})
	}
}

func TestAllowedSources(t *testing.T) {
	policy, err := NewPolicy(PolicyOptions{AllowedSources: []string{"registry.test/team", "https://files.test/plugins/"}})
	must(t, err)
	for location, want := range map[string]bool{
		"registry.test/team": true, "registry.test/team/a/b": true, "REGISTRY.test:443/team/a": true, "https://files.test/plugins/a.wasm?x=1": true,
		"registry.test/teams": false, "registry.test.other.test/team": false, "registry.test:5000/team": false, "https://registry.test/team/a": false,
		"https://files.test/plugins/../a": false, "https://files.test/plugins/%2e%2e/a": false, "https://files.test/plugins/..;/a": false,
		"https://files.test@other.test/plugins/a": false, "http://files.test/plugins/a": false,
	} {
		if got := policy.allow(location) == nil; got != want {
			t.Errorf("%s: allowed is %v", location, got)
		}
	}
}

func TestBytesAreCheckedWhereverTheyComeFrom(t *testing.T) {
	s := registry.Start(t, true)
	s.Files.Store("/a.wasm", module)
	for name, pin := range map[string]string{"oci": push(t, s, "a"), "https": s.URL + "/a.wasm#" + digest.FromBytes(module).String()} {
		cache := t.TempDir()
		expect := func(when, want string, maxSize int64) {
			t.Helper()
			if got := pull(t, s, cache, PolicyOptions{}, Request{Pin: pin, MaxSize: maxSize}); got != want {
				t.Errorf("%s, %s: got %q, want %q", name, when, got, want)
			}
		}
		expect("too large", reasonInvalid, 5)
		s.Tampering.Store(true)
		expect("tampered with", reasonDigest, 0)
		s.Tampering.Store(false)
		expect("sound", "", 0)
		s.Down.Store(true)
		expect("cached", "", 0)

		path := filepath.Join(cache, "pulled", "v1", "home", fileOfPin(pin))
		stored, err := os.ReadFile(path)
		must(t, errors.Join(err, os.WriteFile(path, append(stored, '!'), 0o600)))
		expect("damaged in the cache", ReasonPullFailed, 0)
		s.Down.Store(false)
		expect("pulled again", "", 0)
	}
}

func TestAFailureDoesNotShowAStorageToken(t *testing.T) {
	err := Explain(refuse(reasonDigest, `GET "https://bucket.test/blob?token=secret": 503`), "", "", "")
	if err.Error() != `GET "https://bucket.test/blob": 503` || ReasonOf(err) != reasonDigest {
		t.Errorf("got %v", err)
	}
}

func TestAPullSecretForDockerHub(t *testing.T) {
	for _, server := range []string{"https://index.docker.io/v1/", "docker.io"} {
		store, err := ParseCredentials(t.Context(), fmt.Appendf(nil, `{"auths": {%q: {"username": "u", "password": "p"}}}`, server), "docker.io/team/plugin")
		must(t, err)
		if got, err := credentials.Credential(store)(t.Context(), "registry-1.docker.io"); err != nil || got.Password != "p" {
			t.Errorf("%s: got %v, %v", server, got, err)
		}
	}
}

func TestABundleBesideAURL(t *testing.T) {
	s, key, sum := registry.Start(t, true), registry.NewKey(), digest.FromBytes(module).String()
	s.Files.Store("/a.wasm", module)
	for _, want := range []string{reasonSignature, ""} {
		if got := pull(t, s, "", PolicyOptions{Signers: signedBy(key)}, Request{Pin: s.URL + "/a.wasm?token=t#" + sum}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		s.Files.Store("/a.wasm"+bundleSuffix, key.Bundle(sum, registry.Signature))
	}
}

// The bundle is one of sigstore-go's, made with the public Fulcio and Rekor. It is an attestation, so passing every
// other check ends in that refusal.
func TestKeylessIdentities(t *testing.T) {
	const issuer, subject = "https://token.actions.githubusercontent.com", "https://github.com/sigstore/sigstore-js/"
	b := data.Bundle(t, "sigstore.js@2.0.0-provenance.sigstore.json")
	text, err := b.MarshalJSON()
	must(t, err)
	envelope, err := b.Envelope()
	must(t, err)
	statement, err := envelope.Statement()
	must(t, err)
	for identity, want := range map[v1alpha1.SignerIdentity]string{
		{Issuer: issuer, Subject: subject + ".*"}:               "it is an attestation",
		{Issuer: issuer, Subject: subject}:                      "no matching CertificateIdentity",
		{Issuer: "https://other.test", Subject: subject + ".*"}: "no matching CertificateIdentity",
	} {
		s, err := newSigners("the test", v1alpha1.Verification{Identities: []v1alpha1.SignerIdentity{identity}}, data.TrustedRoot(t, "public-good.json"))
		must(t, err)
		if err := s.verifyBundle(digest.Digest("sha512:"+statement.GetSubject()[0].GetDigest()["sha512"]), text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", identity, err, want)
		}
	}
}
