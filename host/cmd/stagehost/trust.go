package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host"
)

// signerFlags say whose signature a module needs.
type signerFlags struct {
	keys, identities []string
	root             string
}

func (f *signerFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.keys, "trusted-key", nil, "demand a signature by this public key file, or by another that is given")
	flags.StringArrayVar(&f.identities, "trusted-identity", nil, "the same for a keyless signer, as ISSUER=SUBJECT with a regular expression for the subject")
	flags.StringVar(&f.root, "trusted-root", "", "Sigstore's trusted_root.json, for keyless signers")
}

func (f *signerFlags) addTo(policy *host.SourcePolicy) (err error) {
	for _, path := range f.keys {
		key, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("--trusted-key: %w", err)
		}
		if _, err := cryptoutils.UnmarshalPEMToPublicKey(key); err != nil {
			return fmt.Errorf("--trusted-key: %s is not a public key such as cosign.pub: %w", path, err)
		}
		policy.Signers.PublicKeys = append(policy.Signers.PublicKeys, string(key))
	}
	for _, text := range f.identities {
		issuer, subject, _ := strings.Cut(text, "=")
		if issuer == "" || subject == "" {
			return fmt.Errorf("--trusted-identity is %q, and must be ISSUER=SUBJECT", text)
		}
		if f.root == "" {
			return errors.New("--trusted-identity needs --trusted-root")
		}
		policy.Signers.Identities = append(policy.Signers.Identities, v1alpha1.SignerIdentity{Issuer: issuer, Subject: subject})
	}
	if f.root != "" {
		policy.TrustedRoot, err = os.ReadFile(f.root)
		if err != nil {
			return fmt.Errorf("--trusted-root: %w", err)
		}
	}
	return nil
}
