package source

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
	"github.com/sigstore/sigstore/pkg/signature/payload"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// signPredicate tells a signature from an attestation, such as a failed scan, that the same key has signed.
const signPredicate = "https://sigstore.dev/cosign/sign/v1"

// signature is a Sigstore bundle, or the payload and signature of a .sig tag.
type signature struct {
	Bundle  []byte `json:"bundle,omitempty"`
	Payload []byte `json:"payload,omitempty"`
	Base64  string `json:"signature,omitempty"`
}

// signers are those of which one must have signed.
type signers struct {
	// of is whose demand they are.
	of         string
	keys       []sigstore.Verifier
	identities []verify.PolicyOption
	root       root.TrustedMaterial
}

func newSigners(of string, v v1alpha1.Verification, trusted root.TrustedMaterial) (*signers, error) {
	s := &signers{of: of, root: trusted}
	for i, text := range v.PublicKeys {
		var verifier sigstore.Verifier
		key, err := cryptoutils.UnmarshalPEMToPublicKey([]byte(text))
		if err == nil {
			verifier, err = sigstore.LoadVerifier(key, crypto.SHA256)
		}
		if err != nil {
			return nil, fmt.Errorf("key %d of %s is not a public key such as cosign.pub: %w", i+1, of, err)
		}
		s.keys = append(s.keys, verifier)
		// cosign 3 picks the hash by the key, and signs a file with Ed25519 in its prehashed form.
		if plain, is := key.(*ecdsa.PublicKey); !is || plain.Curve != elliptic.P256() {
			if other, err := sigstore.LoadDefaultVerifier(key, options.WithED25519ph()); err == nil {
				s.keys = append(s.keys, other)
			}
		}
	}
	for _, id := range v.Identities {
		if trusted == nil {
			return nil, fmt.Errorf("%s has identities, for which the host needs --trusted-root", of)
		}
		identity, err := verify.NewShortCertificateIdentity(id.Issuer, "", "", "^(?:"+id.Subject+")$")
		if err != nil {
			return nil, fmt.Errorf("identity %q of %s: %w", id.Subject, of, err)
		}
		s.identities = append(s.identities, verify.WithCertificateIdentity(identity))
	}
	return s, nil
}

func verifyAll(groups []*signers, subject digest.Digest, signatures []signature) error {
	for _, group := range groups {
		if err := group.verify(subject, signatures); err != nil {
			return err
		}
	}
	return nil
}

func (s *signers) verify(subject digest.Digest, signatures []signature) (err error) {
	if len(signatures) == 0 {
		return refuse(reasonSignature, "it is not signed, as %s demands; the digest to sign is %s", s.of, subject)
	}
	for _, one := range signatures {
		if one.Bundle != nil {
			err = s.verifyBundle(subject, one.Bundle)
		} else {
			err = s.verifyPayload(subject, one)
		}
		if err == nil {
			return nil
		}
	}
	return refuse(reasonSignature, "it has no valid signature by a signer that %s trusts (%d found; the last: %w)", s.of, len(signatures), err)
}

var errNoKey = errors.New("none of the keys made it")

func (s *signers) verifyBundle(subject digest.Digest, text []byte) error {
	var b bundle.Bundle
	if err := b.UnmarshalJSON(text); err != nil {
		return err
	}
	sum, err := hex.DecodeString(subject.Encoded())
	if err != nil {
		return err
	}
	check := func(trusted root.TrustedMaterial, signer []verify.PolicyOption, demands ...verify.VerifierOption) error {
		verifier, err := verify.NewVerifier(trusted, demands...)
		if err != nil {
			return err
		}
		result, err := verifier.Verify(&b, verify.NewPolicy(verify.WithArtifactDigest(subject.Algorithm().String(), sum), signer...))
		if text := fmt.Sprint(err); strings.Contains(text, "could not verify envelope") || strings.Contains(text, "could not verify message") {
			return errNoKey // sigstore-go has only text for that
		}
		if err == nil && result.Statement != nil && result.Statement.PredicateType != signPredicate {
			return fmt.Errorf("it is an attestation of type %s", result.Statement.PredicateType)
		}
		return err
	}
	err = errNoKey
	for _, key := range s.keys {
		trusted := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
			return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
		})
		err = check(trusted, []verify.PolicyOption{verify.WithKey()}, verify.WithNoObserverTimestamps())
		if err == nil {
			return nil
		}
	}
	if len(s.identities) == 0 {
		return err
	}
	demands := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(s.root.CTLogs()) > 0 {
		demands = append(demands, verify.WithSignedCertificateTimestamps(1))
	}
	return check(s.root, s.identities, demands...)
}

func (s *signers) verifyPayload(subject digest.Digest, one signature) error {
	var claim payload.SimpleContainerImage
	raw, err := base64.StdEncoding.DecodeString(one.Base64)
	if err := errors.Join(err, json.Unmarshal(one.Payload, &claim)); err != nil {
		return err
	}
	if claim.Critical.Image.DockerManifestDigest != subject.String() {
		return errors.New("it is of another artifact")
	}
	for _, key := range s.keys {
		if key.VerifySignature(bytes.NewReader(raw), bytes.NewReader(one.Payload)) == nil {
			return nil
		}
	}
	return errNoKey
}
