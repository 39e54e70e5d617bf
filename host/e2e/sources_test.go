package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv/registry"
)

const (
	pulledReason  = `status.conditions.#(type=="Pulled").reason`
	pulledMessage = `status.conditions.#(type=="Pulled").message`
	serving       = "status.serving.version"
)

// stamped is a provider whose child shows which version made it.
func (e *env) stamped(tag string) spec {
	return e.provider().granted(rule("apply", "configmaps")).version(tag, script{"make": {apply(data(e.configMap("$NAME"), "$TAG"))}})
}

func (e *env) stampedGrants() obj {
	return obj{"kube": []any{rule("apply", "configmaps")}, "kinds": []obj{{"group": e.group, "kind": "Thing", "verbs": []string{"provide", "install"}}}}
}

// upload stores a version under a tag, and returns its pin.
func (e *env) upload(server *registry.Server, s spec, reference string) string {
	e.Helper()
	return strings.TrimSpace(e.cli(0, "push", e.saved("p.wasm", e.module(s)), reference, "--ca-file", e.saved("ca.pem", []byte(server.CA))).stdout)
}

// works shows that a new object is served by a version.
func (e *env) works(tag string) {
	e.Helper()
	e.pokes++
	e.gets(e.configMap(e.scripted(fmt.Sprint("new", e.pokes), nil).name), "data.k", tag)
}

func TestABadUpdateIsRefusedWhileTheOldVersionServes(t *testing.T) {
	e := newEnv(t)
	server, key := registry.Start(t, true), registry.NewKey()
	tag, things := server.Host+"/team/things:stable", plugin("things")
	e.start("--trusted-key", e.saved("cosign.pub", []byte(key.PEM)), "--allowed-sources", server.Host+"/team")
	pin := e.upload(server, e.stamped("v1"), tag)
	e.must(server.Sign(e.Context(), pin, key))

	e.create(things, obj{"spec": obj{"rollout": obj{"probation": "0s"}, "source": obj{"oci": obj{"reference": tag, "interval": "1s"}}}})
	e.gets(things, reason, "PullFailed", message, "~a private CA goes into spec.source.caBundle")
	e.patch(things, obj{"spec": obj{"source": obj{"caBundle": server.CA}}})
	e.gets(things, reason, "GrantsMissing")
	e.isAbsent(crd("things." + e.group))
	e.patch(things, obj{"spec": obj{"grants": e.get(things).Get("status.requested").Value()}})
	e.gets(things, reason, "Serving", "status.serving.source", pin, pulledReason, "Pulled")
	e.works("v1")

	isRefused := func(why, text string) {
		t.Helper()
		e.gets(things, ready, "False", reason, why, message, "~"+text, message, "~serves meanwhile", serving, "v1")
		e.works("v1")
	}
	pin = e.upload(server, e.stamped("unsigned"), tag)
	isRefused("SignatureRejected", "it is not signed")
	e.must(server.Sign(e.Context(), pin, registry.NewKey()))
	isRefused("SignatureRejected", "no valid signature")

	server.Tampering.Store(true)
	e.must(server.Sign(e.Context(), e.upload(server, e.stamped("tampered"), tag), key))
	isRefused("DigestMismatch", "digest")

	pin = e.upload(server, e.stamped("greedy").granted(rule("apply", "configmaps secrets")), tag)
	e.gets(things, reason, "SignatureRejected")
	server.Tampering.Store(false)
	e.must(server.Sign(e.Context(), pin, key))
	isRefused("GrantsMissing", `"secrets"`)

	elsewhere := server.Host + "/other/things:stable"
	e.must(server.Sign(e.Context(), e.upload(server, e.stamped("elsewhere"), elsewhere), key))
	e.patch(things, obj{"spec": obj{"source": obj{"oci": obj{"reference": elsewhere}}}})
	isRefused("SourceNotAllowed", "--allowed-sources")
	e.stop()
	e.start()
	e.works("v1")

	pin = e.upload(server, e.stamped("v2"), tag)
	e.must(server.SignUnderTag(e.Context(), pin, registry.DigestOf(pin), key))
	e.patch(things, obj{"spec": obj{"source": obj{"oci": obj{"reference": tag}}}})
	e.gets(things, reason, "Serving", serving, "v2")
	e.works("v2")

	// A key that the host no longer trusts vouches for nothing in the cache either.
	e.stop()
	e.start("--trusted-key", e.saved("cosign.pub", []byte(registry.NewKey().PEM)))
	e.gets(things, reason, "SignatureRejected")
	e.gets(e.things(), ready, "False")
}

func TestARegistryOutageWithARestartInItStopsNothing(t *testing.T) {
	e := newEnv(t)
	e.ownCache()
	server, key := registry.Start(t, false), registry.NewKey()
	tag, things := server.Host+"/things:stable", plugin("things")
	e.must(server.Sign(e.Context(), e.upload(server, e.stamped("v1"), tag), key))
	server.Private.Store(true)
	e.start("--require-signatures")
	login := e.secret("login")
	e.create(things, obj{"spec": obj{
		"grants": e.stampedGrants(), "verification": obj{"publicKeys": []string{key.PEM}},
		"source": obj{"caBundle": server.CA, "oci": obj{"reference": tag, "interval": "1h", "pullSecret": obj{"namespace": e.ns, "name": login.name}}},
	}})
	e.gets(things, reason, "PullFailed", message, "~reading pull Secret")
	password := func(password string) obj {
		return obj{"stringData": obj{".dockerconfigjson": string(encode(obj{"auths": obj{server.Host: obj{"username": registry.User, "password": password}}}))}}
	}
	e.create(login, password("wrong"))
	e.gets(things, message, "~check spec.source.oci.pullSecret")
	e.patch(login, password(registry.Password))
	e.annotate(things, "stagehost.dev/refresh", "1")
	e.gets(things, reason, "Serving")

	server.Down.Store(true)
	e.annotate(things, "stagehost.dev/refresh", "2")
	e.gets(things, ready, "True", pulledReason, "PullFailed", pulledMessage, "~503")
	e.kill()
	e.start()
	e.works("v1")
	e.has(things, ready, "True")

	server.Private.Store(false)
	server.Down.Store(false)
	e.must(server.Sign(e.Context(), e.upload(server, e.stamped("v2"), tag), key))
	e.annotate(things, "stagehost.dev/refresh", "3")
	e.gets(things, ready, "True", serving, "v2", pulledReason, "Pulled")
	if strings.Contains(e.log()+e.get(things).Raw, registry.Password) {
		t.Error("the password has leaked")
	}
}

func TestAModuleOnAWebServer(t *testing.T) {
	e := newEnv(t)
	server, things := registry.Start(t, true), plugin("things")
	from := func(path string, wasm []byte) obj {
		return obj{"spec": obj{
			"grants": e.stampedGrants(), "source": obj{"caBundle": server.CA, "https": obj{"url": server.URL + path, "digest": digest.FromBytes(wasm)}},
		}}
	}
	v1, renamed := e.module(e.stamped("v1")), e.stamped("v2")
	renamed.Name = "impostor"
	server.Files.Store("/v1.wasm", v1)
	server.Files.Store("/v2.wasm", e.module(renamed))
	e.serve(e.stamped("file"))
	e.patch(things, obj{"spec": obj{"rollout": obj{"probation": "0s"}, "source": from("/v1.wasm", v1)["spec"].(obj)["source"]}})
	e.gets(things, reason, "GrantsMissing", serving, "file")
	e.works("file")
	e.patch(things, from("/v1.wasm", v1))
	e.gets(things, reason, "Serving", serving, "v1")

	e.patch(things, from("/v2.wasm", nil))
	e.gets(things, reason, "DigestMismatch", serving, "v1")
	e.patch(things, from("/v2.wasm", e.module(renamed)))
	e.gets(things, message, "~calls itself impostor", serving, "v1")
	e.works("v1")

	// With an empty cache, the last good version comes back when its source does.
	e.patch(things, from("/v2.wasm", nil))
	e.stop()
	e.ownCache()
	server.Down.Store(true)
	e.start()
	e.gets(things, reason, "PullFailed", serving, "")
	server.Down.Store(false)
	e.works("v1")
	if err := e.tryPatch(things, obj{"spec": obj{"source": obj{"https": obj{"digest": nil}}}}); !strings.Contains(fmt.Sprint(err), "digest: Required") {
		t.Errorf("a URL with no digest gives %v", err)
	}
}

func TestPushAndPull(t *testing.T) {
	e := newOfflineEnv(t)
	server, key, wasm := registry.Start(t, true), registry.NewKey(), e.module(e.stamped("v1"))
	tag, file, ca, got := server.Host+"/things:1", e.saved("things.wasm", wasm), e.saved("ca.pem", []byte(server.CA)), filepath.Join(t.TempDir(), "got.wasm")
	e.cli(1, "push", file, tag).says("a private CA goes into --ca-file")
	e.cli(1, "push", e.saved("junk.wasm", []byte("junk")), tag, "--ca-file", ca).says("does not load")
	pin := strings.TrimSpace(e.cli(0, "push", file, tag, "--ca-file", ca).stdout)
	printed, err := source.ParsePlugin([]byte(e.cli(0, "push", file, tag, "--ca-file", ca, "-o", "yaml").says(pin).stdout))
	if err != nil || printed.Name != "things" || printed.Spec.Source.OCI.Reference != tag || len(printed.Spec.Grants.Kinds) == 0 {
		t.Errorf("got %+v, %v", printed, err)
	}

	ungranted := e.saved("plugin.yaml", encode(plugin("things").with(obj{"spec": obj{"source": printed.Spec.Source}})))
	e.cli(0, "rbac", file, "--plugin", ungranted).says("it will not load", "rules: []")

	pull := []string{"pull", tag, "--ca-file", ca, "-o", got, "--trusted-key", e.saved("cosign.pub", []byte(key.PEM))}
	_, unsigned, _ := strings.Cut(pin, "@")
	e.cli(1, pull...).says("it is not signed, as this command demands; the digest to sign is " + unsigned)
	e.must(server.Sign(e.Context(), pin, registry.NewKey()))
	e.cli(1, pull...).says("none of the keys made it")
	e.must(server.Sign(e.Context(), pin, key))
	e.must(os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)))
	e.cli(0, "push", file, tag, "--ca-file", ca).says(pin)
	if e.cli(0, pull...).says(pin); e.file(got) != string(wasm) {
		t.Error("what was pulled is not what was pushed")
	}
}

func TestATokenInAURLStaysOutOfTheStatus(t *testing.T) {
	e, _ := newEnvOfFirstRelease(t)
	server := registry.Start(t, true)
	server.Private.Store(true)
	from := func(tag string) obj {
		wasm := e.module(e.stamped(tag))
		server.Files.Store("/"+tag, wasm)
		https := obj{"url": server.URL + "/" + tag + "?token=" + registry.Password, "digest": digest.FromBytes(wasm)}
		return obj{"spec": obj{"grants": e.stampedGrants(), "rollout": obj{"probation": "0s"}, "source": obj{"caBundle": server.CA, "https": https}}}
	}
	hasNoToken := func() error {
		shown := e.get(plugin("things")).Get("[status,metadata.annotations]").Raw
		return unless(!strings.Contains(shown, registry.Password), "the token is in %s", shown)
	}
	e.start()
	things := e.create(plugin("things"), from("v1"))
	e.gets(things, lastGood, "v1", "status.lastGood.source", "~"+registry.Password)

	// What the first release has cached serves while the server is down.
	e.stop()
	server.Down.Store(true)
	e.program = ""
	e.start()
	e.until(hasNoToken)
	e.works("v1")

	server.Down.Store(false)
	e.patch(things, from("v2"))
	e.gets(things, lastGood, "v2")
	e.must(hasNoToken())
}
