package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/egress"
)

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `{current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {token: hush}}, {name: unused, user: {%s}}]}`, cluster, user)
}

func TestParseKubeconfig(t *testing.T) {
	const server = `server: "https://a.test"`
	for _, c := range []struct {
		cluster, user string
		insecure      bool
		refusal       string
	}{
		{cluster: server},
		{cluster: server, user: "exec: {command: x}", insecure: true, refusal: "it has exec"},
		{cluster: server, user: "auth-provider: {name: oidc}", refusal: "it has auth-provider"},
		{cluster: server, user: "tokenFile: f", refusal: "it has tokenFile"},
		{cluster: server, user: "client-certificate: f", refusal: "it has client-certificate"},
		{cluster: server, user: "client-key: f", refusal: "it has client-key"},
		{cluster: server, user: "as-groups: [g]", refusal: "it has impersonation"},
		{cluster: server + ", certificate-authority: f", refusal: "it has certificate-authority"},
		{cluster: server + ", insecure-skip-tls-verify: true", refusal: "--fleet-insecure"},
		{cluster: server + ", insecure-skip-tls-verify: true", insecure: true},
		{cluster: `server: "http://a.test"`, refusal: "--fleet-insecure"},
		{cluster: `server: "https://me:hush@a.test"`, refusal: "its server is not a URL"},
		{cluster: `server: "unix:///run/a.sock"`, insecure: true, refusal: "its server is not a URL"},
		{cluster: "server: [hush", refusal: "cannot be read"},
	} {
		got, err := parseKubeconfig(kubeconfig(c.cluster, c.user), c.insecure)
		if message := fmt.Sprint(err); (err == nil) != (c.refusal == "") || !strings.Contains(message, c.refusal) || strings.Contains(message, "hush") || err == nil && got.token != "hush" {
			t.Errorf("%+v gives %+v, %v", c, got, err)
		}
	}
}

func TestSpellingIsNoRotation(t *testing.T) {
	plain, _ := parseKubeconfig(kubeconfig(`server: "https://a.test"`, ""), false)
	respelt, err := parseKubeconfig(append([]byte("\ufeff# a comment\r\n"), kubeconfig(`server: 'https://a.test/'`, "token: other")...), false)
	if err != nil || *plain != *respelt {
		t.Errorf("%+v and %+v, %v", plain, respelt, err)
	}
}

// This dials nothing.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	for address, refused := range map[string]bool{"169.254.7.7:443": true, "[fe80::7%eth0]:443": true, "[::ffff:169.254.7.7]:443": true, "10.0.0.1:6443": false} {
		if err := egress.NoLinkLocal("tcp", address, nil); (err != nil) != refused {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func FuzzKubeconfig(f *testing.F) {
	f.Add(kubeconfig(`server: "https://a.test", proxy-url: "http://p.test"`, "tokenFile: ''"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := parseKubeconfig(data, false); err == nil && (e.config().Insecure || !strings.HasPrefix(strings.ToLower(e.server), "https://")) {
			t.Errorf("%q gives %+v", data, e)
		}
	})
}
