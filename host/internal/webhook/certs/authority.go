// Package certs gives the webhook server its certificate, and the API server the authorities to trust. They are files, or
// the host makes them and rotates them. It calls package kube.
//
// It holds no lock: what it has read is swapped in whole.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"
)

const (
	lifetime = 365 * 24 * time.Hour
	// skew is how far the API server's clock may be behind.
	skew = time.Hour
)

// authority is a certificate authority that the host has made.
type authority struct {
	tls.Certificate
	// made and ends bound its use, which may end before it expires.
	made, ends time.Time
}

// sign makes a key and its certificate. With no parent that is self-signed.
func sign(template *x509.Certificate, parent *authority) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if parent != nil {
		signer = parent.Certificate
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &key.PublicKey, signer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func authorityOf(certificate tls.Certificate) authority {
	return authority{certificate, certificate.Leaf.NotBefore.Add(skew), certificate.Leaf.NotAfter}
}

func newAuthority(now time.Time) (authority, error) {
	certificate, err := sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "stagehost " + now.UTC().Format(time.RFC3339)},
		NotBefore: now.Add(-skew), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return authority{}, err
	}
	return authorityOf(certificate), nil
}

// issue makes a server's certificate for a DNS name or an IP address.
func (a authority) issue(host string) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "stagehost"},
		NotBefore: a.Leaf.NotBefore, NotAfter: a.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	return sign(template, &a)
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// keyring holds the authorities that are trusted, the oldest first. Every replica works out the same from it and the time.
type keyring []authority

// current leaves out those whose use has ended.
func (k keyring) current(now time.Time) keyring {
	return slices.DeleteFunc(slices.Clone(k), func(a authority) bool { return !now.Before(a.ends) })
}

// needsRenewal is true in the last third of the newest authority's life.
func (k keyring) needsRenewal(now time.Time) bool {
	if len(k) == 0 {
		return true
	}
	newest := k[len(k)-1]
	return newest.ends.Sub(now) < newest.ends.Sub(newest.made)/3
}

// signer returns the authority to serve with. A new one takes over halfway between its making and the end of the old, so
// that the API server has long trusted it, and every replica has moved on before the old one is dropped.
func (k keyring) signer(now time.Time) authority {
	for i := range len(k) - 1 {
		made := k[i+1].made
		if now.Before(made.Add(k[i].ends.Sub(made) / 2)) {
			return k[i]
		}
	}
	return k[len(k)-1]
}

// after returns k with those of an earlier keyring that it lacks, for a short while. Someone has deleted the Secret.
func (k keyring) after(earlier keyring, overlap time.Duration) keyring {
	var gone keyring
	for _, old := range earlier {
		if slices.ContainsFunc(k, func(a authority) bool { return a.Leaf.Equal(old.Leaf) }) {
			continue
		}
		if end := k[0].made.Add(overlap); end.Before(old.ends) {
			old.ends = end
		}
		gone = append(gone, old)
	}
	return append(gone, k...)
}

func (k keyring) bundle() (bundle []byte) {
	for _, a := range k {
		bundle = append(bundle, certificatePEM(a.Leaf.Raw)...)
	}
	return bundle
}
