package project

import (
	"bytes"
	"crypto"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"strings"
	"testing"
	"time"

	"github.com/stagehost/stagehost/host/internal/sandbox"
)

func TestKeysInAPluginAreThoseOfANativeProgram(t *testing.T) {
	limits := sandbox.Limits{ModuleSize: 64 << 20, Memory: 64 << 20, Stack: 8 << 20, Output: 1 << 20, Logs: 64 << 10, Timeout: time.Minute}
	engine := sandbox.NewEngine(sandbox.Options{})
	defer engine.Close()
	module, err := engine.Load(t.Context(), buildModule(t, "testdata/pbkdf2"), limits)
	if err != nil {
		t.Fatal(err)
	}
	instance, err := module.Instance(t.Context(), limits)
	if err != nil {
		t.Fatal(err)
	}
	defer instance.Close()

	hashes := map[crypto.Hash]func() hash.Hash{crypto.SHA256: sha256.New, crypto.SHA224: sha256.New224, crypto.SHA512_256: sha512.New512_256}
	for name, test := range map[string]struct {
		hash               crypto.Hash
		password, salt     string
		iterations, length int
		isHashedInGuest    bool
	}{
		"as SCRAM asks":              {crypto.SHA256, "pässword", "\x00\xff salt", 4096, 32, false},
		"nothing to hash":            {crypto.SHA256, "", "", 1, 32, false},
		"a password of two blocks":   {crypto.SHA256, strings.Repeat("p", 100), "salt", 2, 32, false},
		"too long for the host":      {crypto.SHA256, strings.Repeat("p", 2000), "salt", 2, 32, true},
		"too many iterations for it": {crypto.SHA256, "p", "salt", 70_000, 32, true},
		"negative iterations":        {crypto.SHA256, "p", "salt", 5 - 1<<32, 32, true},
		"a short key":                {crypto.SHA256, "p", "salt", 2, 16, true},
		"a long key":                 {crypto.SHA256, "p", "salt", 2, 64, true},
		"no key":                     {crypto.SHA256, "p", "salt", 2, 0, false},
		"a hash of the same type":    {crypto.SHA224, "p", "salt", 2, 32, true},
		"a hash of the same size":    {crypto.SHA512_256, "p", "salt", 2, 32, true},
	} {
		key, err := pbkdf2.Key(hashes[test.hash], test.password, []byte(test.salt), test.iterations, test.length)
		want := fmt.Sprintf("%x %v %v", key, err, test.isHashedInGuest)
		input := fmt.Appendf(nil, "%s %q %q %d %d", test.hash, test.password, test.salt, test.iterations, test.length)
		got, err := instance.Run(t.Context(), input, nil)
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, want)
		}
	}
}

func TestOnlyAPluginThatDerivesKeysImportsPBKDF2(t *testing.T) {
	for dir, want := range map[string]bool{"testdata/pbkdf2": true, "../../../examples/bare-pdk": false} {
		if got := bytes.Contains(buildModule(t, dir), []byte("pbkdf2_sha256")); got != want {
			t.Errorf("%s imports it: %v, want %v", dir, got, want)
		}
	}
}
