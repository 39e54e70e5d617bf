package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/registry"
)

// peer returns the path of another project's program, or skips the test.
func peer(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("STAGEHOST_PEERS")
	if dir == "" {
		t.Skipf("STAGEHOST_PEERS does not name a directory with %s", name)
	}
	return filepath.Join(dir, name)
}

// shell runs a script in a directory that is also its home, with stagehost and the peers on the path.
func (e *env) shell(dir, script string) string {
	e.Helper()
	cmd := exec.CommandContext(e.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, []string{
		"HOME=" + dir, "KUBECONFIG=" + e.kubeconfig, "COSIGN_PASSWORD=", "XDG_CACHE_HOME=" + dir,
		"PATH=" + strings.Join([]string{filepath.Dir(shared.host), os.Getenv("STAGEHOST_PEERS"), os.Getenv("PATH")}, ":"),
	}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	e.must(unless(err == nil, "%s\n%v\n%s%s", script, err, output, &complaints))
	return string(output)
}

func (e *env) startPeer(readyAt, program string, args ...string) {
	e.Helper()
	process, err := testenv.Start(program, args...)
	e.must(err)
	e.Cleanup(process.Kill)
	e.until(func() error {
		e.must(unless(!process.Exited(), "%s", process.Output()))
		code, body := e.fetch(readyAt)
		return unless(code == http.StatusOK, "%s", body)
	})
}

// distribution starts the CNCF's registry, with no TLS.
func (e *env) distribution() (address string) {
	e.Helper()
	address = e.freeAddress()
	config := encode(obj{"version": "0.1", "http": obj{"addr": address}, "storage": obj{"filesystem": obj{"rootdirectory": e.TempDir()}, "delete": obj{"enabled": true}}})
	e.startPeer("http://"+address+"/v2/", peer(e.T, "docker-registry"), "serve", e.saved("config.yml", config))
	return address
}

const cosignOffline = " --key cosign.key --use-signing-config=false --tlog-upload=false --yes "

func otherKeys(e *env) map[string][]byte {
	p384, errP384 := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edwards, errEdwards := ed25519.GenerateKey(rand.Reader)
	e.must(errors.Join(errP384, errEdwards))
	keys := map[string][]byte{}
	for name, key := range map[string]crypto.PrivateKey{"p384": p384, "ed25519": edwards} {
		text, err := cryptoutils.MarshalPrivateKeyToPEM(key)
		e.must(err)
		keys[name] = text
	}
	return keys
}

func TestWhatCosignSignsIsAccepted(t *testing.T) {
	peer(t, "cosign")
	e := newEnv(t)
	dir, address, things := t.TempDir(), e.distribution(), plugin("things")
	withReferrers := registry.Start(t, true)
	ca := e.saved("ca.pem", []byte(withReferrers.CA))
	e.shell(dir, "cosign generate-key-pair")
	e.start("--trusted-key", filepath.Join(dir, "cosign.pub"))
	e.create(things, obj{"spec": obj{"grants": e.stampedGrants()}})
	for _, tc := range []struct{ tag, host, push, sign string }{
		{"bundle-under-a-tag", address, "--plain-http", "--allow-http-registry"},
		{"sig-tag", address, "--plain-http", "--allow-http-registry --new-bundle-format=false"},
		{"referrer", withReferrers.Host, "--ca-file=" + ca, "--registry-cacert " + ca},
	} {
		reference := tc.host + "/things:" + tc.tag
		pin := strings.TrimSpace(e.cli(0, "push", e.saved("p.wasm", e.module(e.stamped(tc.tag))), reference, tc.push).stdout)
		e.patch(things, obj{"spec": obj{"source": obj{"caBundle": withReferrers.CA, "oci": obj{"reference": reference, "plainHTTP": tc.host == address, "interval": "1s"}}}})
		e.settles(things, reason, "SignatureRejected")
		e.shell(dir, "cosign sign"+cosignOffline+tc.sign+" "+pin)
		e.gets(things, ready, "True", serving, tc.tag)
	}

	for name, key := range otherKeys(e) {
		keys, pin := t.TempDir(), e.upload(withReferrers, e.stamped(name), withReferrers.Host+"/things:"+name)
		e.shell(keys, "cosign import-key-pair --output-key-prefix cosign --key "+e.saved("key.pem", key)+" && cosign sign"+cosignOffline+"--registry-cacert "+ca+" "+pin)
		e.shell(keys, "stagehost pull --trusted-key cosign.pub --ca-file "+ca+" "+pin)
	}

	wasm := e.module(e.stamped("blob"))
	e.shell(dir, "cosign sign-blob"+cosignOffline+"--bundle bundle.json "+e.saved("p.wasm", wasm))
	withReferrers.Files.Store("/p.wasm", wasm)
	withReferrers.Files.Store("/p.wasm.sigstore.json", []byte(e.file(dir, "bundle.json")))
	e.patch(things, obj{"spec": obj{"source": obj{"oci": nil, "https": obj{"url": withReferrers.URL + "/p.wasm", "digest": digest.FromBytes(wasm)}}}})
	e.gets(things, ready, "True", serving, "blob")
	e.works("blob")
}

func TestHelmInstallsAndUpgradesTheChart(t *testing.T) {
	peer(t, "helm")
	e := newDeployEnv(t)
	dir, values := t.TempDir(), e.everyValue()
	for _, set := range []obj{{"image": "i"}, values} {
		file := e.saved("values.yaml", encode(set))
		ours := e.byName(e.cli(0, "install", "-f", file).stdout)
		delete(ours, "Namespace "+home)
		if diff := cmp.Diff(e.byName(e.shell(dir, "helm template stagehost "+chartDir()+" --kube-version 1.34.0 -n "+home+" -f "+file)), ours); diff != "" {
			t.Errorf("helm and stagehost install differ:\n%s", diff)
		}
	}

	deployment, helm := ref{"apps/v1", "Deployment", home, "stagehost"}, "helm -n "+home+" "
	e.shell(dir, helm+"lint --strict --kube-version 1.34.0 --set image=i "+chartDir())
	e.shell(dir, helm+"install stagehost "+chartDir()+" --create-namespace --set image=stagehost:1")
	e.drop(e.stamped("v1"))
	e.shell(dir, "stagehost rbac --cache-dir "+e.cacheDir+" "+e.dir+"/things.wasm | kubectl apply -f -")
	e.startAsDeployed(deployment)
	e.works("v1")

	e.shell(dir, helm+"upgrade stagehost "+chartDir()+" --reuse-values --set image=stagehost:2 --set 'args={--workers=2}'")
	e.has(deployment, "spec.template.spec.containers.0.image", "stagehost:2")
	e.stop()
	e.startAsDeployed(deployment)
	e.untilLogged("workers=2")
	e.works("v1")
	e.stop()
	e.neverForbidden()

	e.shell(dir, helm+"uninstall stagehost")
	e.goes(deployment)
	e.has(e.things(), "metadata.deletionTimestamp", "")
}

// TestTheOperatingPage runs its commands up to the heading that ends the walk through.
func TestTheOperatingPage(t *testing.T) {
	peer(t, "kubectl")
	e := newDeployEnv(t)
	dir, address := t.TempDir(), e.distribution()
	e.must(os.MkdirAll(filepath.Join(dir, "examples", "website"), 0o700))
	for name, content := range map[string]string{
		"website.wasm": string(guest(t, testenv.Guest{Package: "examples/website"})), "examples/website/sample.yaml": e.file(testenv.Root(), "examples", "website", "sample.yaml"),
	} {
		e.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	offline := strings.NewReplacer("registry.example.com", address, "stagehost push ", "stagehost push --plain-http ", "cosign sign --key cosign.key ", "cosign sign --allow-http-registry"+cosignOffline,
		"bin/examples/", "", "skopeo copy", ": skopeo copy")
	page, _, _ := strings.Cut(e.file(testenv.Root(), "docs", "operating.md"), "\n## Roles")
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] != "sh" || strings.HasPrefix(block[2], "helm") {
			continue
		}
		if e.shell(dir, offline.Replace(block[2])); strings.Contains(block[2], "stagehost install") {
			e.startAsDeployed(ref{"apps/v1", "Deployment", home, "stagehost"})
		}
	}
	e.gets(ref{examples, "Website", "default", "hello"}, ready, "True")
	e.has(plugin("website"), "status.serving.source", "~"+address)
	e.neverForbidden()
}

func TestPrometheusAnswersTheDashboardAndTheAlerts(t *testing.T) {
	program := peer(t, "prometheus")
	e := newEnv(t)
	metrics, address := e.freeAddress(), e.freeAddress()
	e.start(append(e.elected("5m"), "--metrics-bind-address", metrics)...)
	e.troubled()
	e.startPeer("http://"+address+"/-/ready", program, "--web.listen-address", address, "--storage.tsdb.path", t.TempDir(), "--config.file", e.saved("prometheus.yml", encode(obj{
		"global": obj{"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": []string{filepath.Join(chartDir(), "files", "alerts.yaml")},
		"scrape_configs": []obj{{"job_name": "stagehost", "static_configs": []obj{{"targets": []string{metrics}}}}},
	})))
	dashboard, alerts := e.chartQueries()
	for _, query := range dashboard {
		e.until(func() error {
			_, body := e.fetch("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
			return unless(gjson.Get(body, "data.result.#").Int() > 0, "%s gives %s", query, body)
		})
	}
	e.until(func() error {
		_, body := e.fetch("http://" + address + "/api/v1/rules")
		rules := gjson.Get(body, "data.groups.0.rules")
		got := fmt.Sprint(len(rules.Get(`#(health=="ok")#`).Array()), rules.Get(`#(state=="pending")#.name`))
		return unless(got == fmt.Sprint(len(alerts), ` ["StagehostPluginNotReady","StagehostPullFailing","StagehostPluginCrashing","StagehostObjectsFailing"]`), "got %s", got)
	})
}
