package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestTheGuides(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"existing-kind", "passwords", "second-version", "extending"} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t)
			r.follow(r.page("docs/guides/" + name + ".md"))
		})
	}
}

func TestTheGuideToARollback(t *testing.T) {
	peer(t, "kubectl")
	r := newReader(t)
	r.follow(r.page("docs/guides/rollback.md"))
}

// snippets returns the whole files of a page, by name.
func snippets(page string) map[string]string {
	files := map[string]string{}
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if _, name, isFile := strings.Cut(block[1], " "); isFile {
			files[name] = block[2]
		}
	}
	return files
}

// buildSnippet builds a main.go in place of an example that has no other Go file, so that it needs no download.
func (e *env) buildSnippet(main string) []byte {
	const pkg = "examples/website-policy"
	return guest(e.T, testenv.Guest{Package: pkg, Files: map[string]string{pkg + "/main.go": main}})
}

func TestThePluginInTheREADME(t *testing.T) {
	e := newEnv(t)
	e.write("team-quota.wasm", e.buildSnippet(snippets(e.file(testenv.Root(), "README.md"))["main.go"]))
	e.start()
	e.gets(plugin("team-quota"), ready, "True")
	team := e.namespace(e.ns + "-team")
	quota := ref{"v1", "ResourceQuota", team, "team"}
	e.label(namespace(team), "team", "shop")
	e.gets(quota, "spec.hard.pods", "50")
	e.delete(quota)
	e.gets(quota, "spec.hard.pods", "50")
	e.label(namespace(team), "team", nil)
	e.goes(quota)
}

func TestTheREADMEsCommandsToTryItByHand(t *testing.T) {
	peer(t, "kubectl")
	r := newReader(t)
	r.save("bin/examples/website.wasm", string(guest(t, testenv.Guest{Package: "examples/website"})))
	r.save("examples/website/sample.yaml", r.page("examples/website/sample.yaml"))
	_, section, _ := strings.Cut(r.page("README.md"), "## Try it by hand")
	section, _, _ = strings.Cut(section, "\n## ")
	r.follow(strings.ReplaceAll(section, "/tmp/", r.dir+"/"))
	r.sees("deployment.apps/hello")
}

func TestTheGuideToADatabase(t *testing.T) {
	peer(t, "postgres")
	e := newEnv(t)
	server, err := testenv.StartPostgres(t.Context(), os.Getenv("STAGEHOST_PEERS"), "scram-sha-256", "example")
	e.must(err)
	t.Cleanup(server.Stop)
	files, metrics := snippets(e.file(testenv.Root(), "docs", "guides", "database.md")), e.freeAddress()
	e.write("database-size.wasm", e.buildSnippet(files["main.go"]))
	e.start("--connect-to", "shop."+e.ns+".svc:5432="+server.Address, "--metrics-bind-address", metrics)
	e.applyAll(strings.ReplaceAll(files["sample.yaml"], "namespace: default", "namespace: "+e.ns))
	gauge := regexp.MustCompile(`database_size_bytes{name="shop",namespace="` + e.ns + `",plugin="database-size"} [1-9]`)
	e.until(func() error {
		_, body := e.fetch("http://" + metrics + "/metrics")
		return unless(gauge.MatchString(body), "there is no gauge")
	})
}
