package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/host/internal/kube"
)

const (
	// poll is the longest time between two looks at the Secret, and retry that after a failure or between looks at files.
	poll  = 10 * time.Second
	retry = time.Second
)

// Options say where certificates come from. With neither Dir nor Namespace they are this process's alone.
type Options struct {
	// Dir holds tls.crt, tls.key and ca.crt.
	Dir string
	// Namespace is that of the Secret.
	Namespace string
	Client    kube.Client
	// Host is the name or address that the API server calls.
	Host string
	// Changed says that [Keeper.Bundle] has another answer. It must not block.
	Changed func()
	Log     logr.Logger
}

// Keeper keeps the certificates current.
type Keeper struct {
	options Options
	held    atomic.Pointer[held]
	// Only Refresh touches these.
	keyring keyring
	signer  *x509.Certificate
}

// held has either a certificate, or why there has been none so far.
type held struct {
	certificate tls.Certificate
	bundle      []byte
	err         error
}

// New returns a keeper that has nothing until it is refreshed.
func New(options Options) *Keeper {
	k := &Keeper{options: options}
	k.held.Store(&held{err: errors.New("the host has no certificate yet")})
	return k
}

// Certificate is for a [tls.Config].
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	now := k.held.Load()
	return &now.certificate, now.err
}

// Bundle returns the authorities that the API server is to trust.
func (k *Keeper) Bundle() ([]byte, error) {
	now := k.held.Load()
	return now.bundle, now.err
}

// Run refreshes until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var reported string
	for ctx.Err() == nil {
		delay := retry
		if err := k.Refresh(ctx); err != nil && err.Error() != reported && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			reported = err.Error()
			k.options.Log.Error(err, "Cannot refresh the webhook certificate")
		} else if err == nil && len(k.keyring) > 0 {
			delay = max(min(poll, time.Until(k.keyring[0].ends)/10), retry/10)
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

// Refresh looks once. After a failure the last certificate goes on serving. It must not be called concurrently.
func (k *Keeper) Refresh(ctx context.Context) error {
	last := k.held.Load()
	next, err := k.look(ctx, *last)
	if err != nil {
		if last.err != nil {
			k.held.Store(&held{err: err})
		}
		return err
	}
	k.held.Store(&next)
	if !bytes.Equal(last.bundle, next.bundle) {
		k.options.Changed()
	}
	return nil
}

func (k *Keeper) look(ctx context.Context, last held) (held, error) {
	if k.options.Dir != "" {
		return readDir(k.options.Dir, k.options.Host)
	}
	now := time.Now()
	if err := k.renew(ctx, now); err != nil {
		return held{}, err
	}
	next := held{certificate: last.certificate, bundle: k.keyring.bundle()}
	signer := k.keyring.signer(now)
	if signer.Leaf.Equal(k.signer) {
		return next, nil
	}
	var err error
	next.certificate, err = signer.issue(k.options.Host)
	if err == nil {
		k.signer = signer.Leaf
	}
	return next, err
}

func (k *Keeper) renew(ctx context.Context, now time.Time) error {
	if k.options.Namespace != "" {
		stored, err := syncSecret(ctx, k.options.Client, k.options.Namespace, now)
		if err != nil {
			return fmt.Errorf("keeping Secret %s/%s: %w", k.options.Namespace, SecretName, err)
		}
		k.keyring = stored.after(k.keyring, 6*poll).current(now)
		return nil
	}
	k.keyring = k.keyring.current(now)
	if !k.keyring.needsRenewal(now) {
		return nil
	}
	added, err := newAuthority(now)
	if err == nil {
		k.keyring = append(k.keyring, added)
	}
	return err
}

// readDir takes the certificate itself for the authority if there is no ca.crt.
func readDir(dir, host string) (held, error) {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err == nil {
		err = certificate.Leaf.VerifyHostname(host)
	}
	if err != nil {
		return held{}, fmt.Errorf("the certificate in %s: %w", dir, err)
	}
	bundle, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if errors.Is(err, fs.ErrNotExist) {
		bundle, err = certificatePEM(certificate.Certificate[len(certificate.Certificate)-1]), nil
	}
	return held{certificate: certificate, bundle: bundle}, err
}
