package installer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/offline"
)

const name = "things.a.test"

// shipping returns a CRD with one field.
func shipping(field string, converts bool) []crd.Shipped {
	text := fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":%q},
		"spec":{"group":"a.test","scope":"Namespaced","names":{"kind":"Thing","plural":"things"},"versions":[{"name":"v1","served":true,
		"storage":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{%q:{"type":"string"}}}}}]}}`, name, field)
	return []crd.Shipped{{Name: name, JSON: []byte(text), Digest: fmt.Sprint(field, converts), Versions: []string{"v1"}, Converts: converts}}
}

func TestWhatBecomesOfAnInstalledCRD(t *testing.T) {
	at := func(host string) *apiextensionsv1.WebhookClientConfig {
		return &apiextensionsv1.WebhookClientConfig{URL: new("https://" + host + "/convert/p")}
	}
	ctx := t.Context()
	for title, c := range map[string]struct {
		first []crd.Shipped
		// by is the plugin that comes second.
		by   string
		then func(Installer) error
		want string
	}{
		"a create leaves it":     {shipping("a", false), "p", func(i Installer) error { return i.Create(ctx, shipping("b", false)) }, `["a"]`},
		"widening keeps a field": {shipping("a", false), "p", func(i Installer) error { return i.Widen(ctx, shipping("b", false)) }, `["a","b"]`},
		"replacing drops it":     {shipping("a", false), "p", func(i Installer) error { return i.Replace(ctx, shipping("b", false)) }, `["b"]`},
		"another's is left":      {shipping("a", false), "q", func(i Installer) error { return i.Replace(ctx, shipping("b", false)) }, `["a"]`},
		"a converter is named":   {shipping("a", false), "p", func(i Installer) error { return i.Widen(ctx, shipping("a", true)) }, `["a"] second`},
		"an update keeps that":   {shipping("a", true), "p", func(i Installer) error { return i.Replace(ctx, shipping("b", true)) }, `["b"] first`},
		"repointing moves it":    {shipping("a", true), "p", func(i Installer) error { return i.Repoint(ctx, shipping("a", true), false) }, `["a"] second`},
		"but not another's":      {shipping("a", true), "q", func(i Installer) error { return i.Repoint(ctx, shipping("a", true), false) }, `["a"] first`},
		"a retreat ends it":      {shipping("a", true), "p", func(i Installer) error { return i.Retreat(ctx, name, nil) }, `["a"]`},
	} {
		objects, err := cache.New(ctx, offline.New().Config(), cache.Options{})
		if err != nil {
			t.Fatal(err)
		}
		sess, _ := session.Open(objects, kube.Host)
		if err := ForPlugin(sess, "p").ConvertingAt(at("first")).Create(ctx, c.first); err != nil {
			t.Fatal(err)
		}
		if err := c.then(ForPlugin(sess, c.by).ConvertingAt(at("second"))); err != nil {
			t.Fatalf("%s: %v", title, err)
		}
		stored, err := sess.WholeDefinition(ctx, name)
		if err != nil {
			t.Fatal(err)
		}
		spec := gjson.GetBytes(stored.Body, "spec")
		host := strings.TrimSuffix(strings.TrimPrefix(spec.Get("conversion.webhook.clientConfig.url").Str, "https://"), "/convert/p")
		if got := strings.TrimSpace(spec.Get("versions.0.schema.openAPIV3Schema.properties.@keys").Raw + " " + host); got != c.want {
			t.Errorf("%s: %s", title, got)
		}
	}
}
