package certs

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A replica may serve with what it read a day ago, and the API server may trust what the leader read then.
func TestTheSignerIsTrustedThroughoutRotations(t *testing.T) {
	const day = 24 * time.Hour
	var k, yesterday keyring
	signers := map[string]bool{}
	now := time.Now().Truncate(time.Second)
	for range 1000 {
		now = now.Add(day)
		k = k.current(now)
		if k.needsRenewal(now) {
			k = append(k, must(newAuthority(now)))
		}
		data := map[string][]byte{"other": nil}
		if err := k.encodeInto(data); err != nil {
			t.Fatal(err)
		}
		k = decodeKeyring(data)
		trusts := func(bundle keyring, signer authority) bool {
			return strings.Contains(string(bundle.bundle()), string(certificatePEM(signer.Leaf.Raw)))
		}
		if yesterday != nil && (!trusts(yesterday, k.signer(now)) || !trusts(k, yesterday.signer(now.Add(-day)))) || len(k) > 2 {
			t.Fatalf("on %s there are %d authorities, and the signer is not trusted", now, len(k))
		}
		signers[k.signer(now).Leaf.Subject.CommonName], yesterday = true, k
	}
	if len(signers) != 4 {
		t.Errorf("the signers were %v", signers)
	}
}

func TestADeletedAuthorityIsPhasedOut(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	old, replacement := must(newAuthority(now.Add(-time.Hour))), must(newAuthority(now))
	k := keyring{old}
	for _, c := range []struct {
		after   time.Duration
		signer  authority
		trusted int
	}{{0, old, 2}, {29 * time.Second, old, 2}, {31 * time.Second, replacement, 2}, {time.Minute, replacement, 1}} {
		k = keyring{replacement}.after(k, time.Minute).current(now.Add(c.after))
		if !k.signer(now.Add(c.after)).Leaf.Equal(c.signer.Leaf) || len(k) != c.trusted {
			t.Errorf("after %s: %d are trusted, and %s signs", c.after, len(k), k.signer(now.Add(c.after)).Leaf.Subject)
		}
	}
}

func TestFilesAreFollowed(t *testing.T) {
	dir, changes := t.TempDir(), 0
	write := func(host string) authority {
		a := must(newAuthority(time.Now()))
		issued := must(a.issue(host))
		for name, text := range map[string][]byte{
			"tls.crt": certificatePEM(issued.Leaf.Raw), "ca.crt": keyring{a}.bundle(),
			"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(issued.PrivateKey))}),
		} {
			if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return a
	}
	k := New(Options{Dir: dir, Host: "a.test", Changed: func() { changes++ }, Log: logr.Discard()})
	var serving authority
	for _, c := range [][2]string{{"a.test", "<nil>"}, {"b.test", "not a.test"}, {"a.test", "<nil>"}} {
		host, wantErr := c[0], c[1]
		written := write(host)
		err := k.Refresh(t.Context())
		if err == nil {
			serving = written
		}
		if !strings.Contains(fmt.Sprint(err), wantErr) || must(k.Certificate(nil)).Leaf.CheckSignatureFrom(serving.Leaf) != nil {
			t.Errorf("with a certificate for %s: %v", host, err)
		}
	}
	if changes != 2 {
		t.Errorf("the bundle changed %d times", changes)
	}
}
