package source

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

func TestAPullSecretIsMatchedAsTheKubeletDoes(t *testing.T) {
	keys := []string{"r.test/teama", "https://r.test/teamb", "r.test/teamb/secret", "*.r.test", "eu.r.test", "r.test:5000", "http://old.test/v2/"}
	var entries []string
	for _, key := range keys {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, key, base64.StdEncoding.EncodeToString([]byte("user:"+key))))
	}
	config := []byte(`{"auths": {` + strings.Join(entries, ",") + `}}`)
	for repository, want := range map[string]string{
		"r.test/teama/plugin":        "r.test/teama",
		"r.test/teamb/plugin":        "https://r.test/teamb",
		"r.test/teamb/secret/plugin": "r.test/teamb/secret",
		"r.test/v2/teama/plugin":     "",
		"r.test/teamc/plugin":        "",
		"r.test:5000/teama/plugin":   "r.test:5000",
		"us.r.test/plugin":           "*.r.test",
		"eu.r.test/plugin":           "eu.r.test",
		"a.us.r.test/plugin":         "",
		"us.r.test:5000/plugin":      "",
		"old.test/plugin":            "http://old.test/v2/",
	} {
		store, err := ParseCredentials(t.Context(), config, repository)
		must(t, err)
		host, _, _ := strings.Cut(repository, "/")
		if got, err := credentials.Credential(store)(t.Context(), host); err != nil || got.Password != want {
			t.Errorf("%s signs in by key %q, %v; want %q", repository, got.Password, err, want)
		}
	}
}

func FuzzParseCredentials(f *testing.F) {
	f.Add([]byte(`{"auths": {"https://*.r.test:1/v2/a": {"auth": "dTpw"}, "[": null}}`))
	f.Fuzz(func(t *testing.T, config []byte) {
		store, err := ParseCredentials(t.Context(), config, "eu.r.test:1/a/b")
		if err != nil {
			return
		}
		if got, _ := credentials.Credential(store)(t.Context(), "other.test"); got != auth.EmptyCredential {
			t.Errorf("another registry is given %v", got)
		}
	})
}
