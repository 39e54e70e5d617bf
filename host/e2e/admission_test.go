package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

func (e *env) tryCreate(r ref, fields obj, options ...client.CreateOption) error {
	object := r.empty()
	e.must(object.UnmarshalJSON(encode(r.with(fields))))
	return e.cluster.Client.Create(e.Context(), object, options...)
}

func refusalSays(err error, parts ...string) error {
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			return fmt.Errorf("the refusal does not say %q: %v", part, err) //nolint:errorlint // it may be nil
		}
	}
	return nil
}

func (e *env) isRefused(err error, parts ...string) {
	e.Helper()
	e.must(refusalSays(err, parts...))
}

// getsRefused waits until the API server has taken up a webhook.
func (e *env) getsRefused(r ref, fields obj, parts ...string) {
	e.Helper()
	e.until(func() error { return refusalSays(e.tryCreate(r, fields, client.DryRunAll), parts...) })
}

func (e *env) getsAllowed(r ref, fields obj) {
	e.Helper()
	e.until(func() error { return e.tryCreate(r, fields, client.DryRunAll) })
}

// admitting is a provider with mutate phases fill and refill, and validate phases vet and keep. The last runs on DELETE.
func (e *env) admitting() spec {
	p := e.provider()
	p.Provides[0].Stages[abi.StageMutate] = phases("fill", "refill")
	p.Provides[0].Stages[abi.StageValidate] = []abi.Phase{{Name: "vet"}, {Name: "keep", Operations: abi.OnDelete}}
	return p
}

func adding(path string, value any) puppet.Step {
	return output(obj{"patch": []obj{{"op": "add", "path": path, "value": value}}})
}

func scriptOf(s script) obj { return obj{"spec": obj{"script": s}} }

var refusedByVet = scriptOf(script{"vet": {end(abi.OutcomeStop)}})

// guard validates ConfigMaps, and refuses those that have key bad.
func guard(phase abi.Phase) spec {
	return spec{
		Description: abi.Description{ABI: abi.Version, Name: "guard", Provides: []abi.Provides{{
			APIVersion: "v1", Kind: "ConfigMap", Name: "guard", Stages: abi.Stages{abi.StageValidate: {phase}},
		}}},
		script: script{phase.Name: {when("object.data.bad", end(abi.OutcomeStop))}},
	}
}

var badData = obj{"data": obj{"bad": "true"}}

func TestAdmissionChangesAndRefusesObjects(t *testing.T) {
	e := newEnv(t)
	input := e.create(e.configMap("input"), nil)
	e.settings("things", obj{"limits": obj{"timeout": "2s"}})
	e.serve(e.admitting().version("v1", script{
		"fill":   {adding("/spec/filled", true)},
		"refill": {when("object.spec.filled", adding("/spec/again", "$NAME"))},
		"keep":   {when("request.oldObject.spec.keep", end(abi.OutcomeStop))},
	}))
	b := e.thing("b")
	e.getsRefused(b, refusedByVet, "told to stop")
	a := e.scripted("a", script{"vet": {read(input)}})
	e.settles(a, ready, "True", "spec.again", "a")

	for want, step := range map[string]puppet.Step{
		"plugin things, phase vet: told to wait":                  end(abi.OutcomeWait),
		"plugin things, phase vet: crashed with panic":            do(puppet.Panic),
		"plugin things, phase vet: ran past its time limit":       do(puppet.Loop),
		"the validate stage may not call kube_apply":              apply(input.with(nil)),
		"the validate stage may not call kube_delete":             call(abi.ImportKubeDelete, input.request()),
		"the validate stage may send only GET":                    call(abi.ImportHTTPFetch, obj{"method": "POST", "url": "http://127.0.0.1:1"}),
		"plugin things, phase vet: gave bad output: outcome \"no": output(obj{"outcome": "no"}),
	} {
		e.isRefused(e.tryCreate(b, scriptOf(script{"vet": {step}})), want)
	}
	err := e.tryCreate(b, scriptOf(script{"vet": {output(obj{"outcome": "stop", "fields": []obj{{"field": "spec.x", "message": "no"}}})}}))
	if !apierrors.IsInvalid(err) || err.(apierrors.APIStatus).Status().Details.Causes[0].Field != "spec.x" {
		t.Errorf("a refusal with fields is %#v", err)
	}
	recording, _ := e.recording("b", 1)
	e.cli(1, "replay", recording).says("validate", "things/vet")
	e.cli(0, "pipeline", "things").says("mutate", "refill (things)")

	e.patch(a, obj{"spec": obj{"keep": true}})
	e.isRefused(e.cluster.Client.Delete(e.Context(), a.empty()), "told to stop")
	e.aMalformedReviewIsExplained(e.get(validating(e.things().name)).Get("webhooks.0.clientConfig.url").Str)

	// An extension's policy holds whatever the provider says, and while the extension cannot run.
	policy := e.extension("policy", abi.Extends{Stage: abi.StageValidate, Name: "lax", OnFailure: abi.FailurePolicyIgnore}, abi.Extends{Stage: abi.StageValidate, Name: "strict"})
	e.serve(policy)
	e.getsRefused(b, scriptOf(script{"vet": {end(abi.OutcomeSkip)}, "lax": {do(puppet.Panic)}, "strict": {end(abi.OutcomeStop)}}), "told to stop")
	e.remove("policy.wasm")
	e.getsRefused(b, scriptOf(nil), "plugin policy, phase strict", "kubectl delete plugin policy")
	e.delete(plugin("policy"))
	e.getsAllowed(b, scriptOf(nil))

	e.remove("things.wasm")
	e.getsRefused(b, scriptOf(nil), "the file of plugin things is gone")
	e.delete(plugin("things"))
	e.goes(mutating(e.things().name), validating(e.things().name))
}

// This has a test of its own, since under the race detector a review of this size outlasts any time limit.
func TestTheLargestObjectIsAdmitted(t *testing.T) {
	e := newEnv(t)
	e.serve(e.admitting())
	e.getsRefused(e.thing("a"), refusedByVet, "told to stop")
	e.must(e.tryCreate(e.thing("a"), obj{"spec": obj{"large": strings.Repeat("x", 3<<20-4096)}}, client.DryRunAll))
}

func (e *env) aMalformedReviewIsExplained(url string) {
	e.Helper()
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(e.Context(), http.MethodPost, url, strings.NewReader(`{"kind":"Review"}`))
	e.must(err)
	response, err := transport.RoundTrip(request)
	e.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	e.must(err)
	e.must(unless(response.StatusCode == http.StatusBadRequest && strings.Contains(string(body), "not an AdmissionReview"), "%s: %s", response.Status, body))
}

func TestAHostThatIsDownLocksNobodyOut(t *testing.T) {
	e := newEnv(t)
	own := e.namespace(e.ns + "-own")
	p := e.admitting()
	p.Provides[0].Finalizer = "example.com/own"
	e.serve(p, "--leader-election-namespace", own)
	e.serve(guard(abi.Phase{Name: "vet"}))
	e.getsRefused(e.configMap("bad"), badData, "told to stop")
	e.has(providerType("guard.configmaps"), "status.finalizers", "")
	system := e.configMap(e.ns).in("kube-system")
	e.must(e.tryCreate(system, badData, client.DryRunAll))
	e.settings("guard", obj{"grants": obj{"kinds": []obj{{"group": "", "kind": "ConfigMap", "verbs": []string{"validate"}, "kubeSystem": true}}}})
	e.getsRefused(system, badData, "told to stop")

	e.getsRefused(e.thing("b"), refusedByVet, "told to stop")
	a := e.create(e.thing("a"), obj{"metadata": obj{"finalizers": []string{"example.com/other"}, "labels": obj{"k": "v"}}, "spec": obj{"list": []obj{{"n": 1}}}})
	e.settles(a, finalizers, "~example.com/own")
	e.kill()

	for _, refused := range []obj{
		{"spec": obj{"list": []obj{{"n": 2}}}}, {"spec": nil}, {"more": 1},
		{"metadata": obj{"labels": nil}}, {"metadata": obj{"annotations": obj{"k": "v"}}},
		{"metadata": obj{"finalizers": []string{"example.com/new"}}},
		{"metadata": obj{"finalizers": nil}, "spec": obj{"more": 1}},
	} {
		e.isRefused(e.tryPatch(a, refused), "failed calling webhook")
	}
	e.annotate(a, "stagehost.dev/paused", "true")
	e.patch(a, obj{"metadata": obj{"finalizers": nil}})
	e.patch(a, obj{"metadata": obj{"finalizers": []string{"example.com/own"}}})
	e.create(e.configMap("spared").in(own), badData)

	// The two ways out that the manual gives.
	e.isRefused(e.tryCreate(e.configMap("good"), nil), "failed calling webhook")
	e.delete(plugin("guard"))
	e.getsAllowed(e.configMap("bad"), badData)
	for _, kind := range []ref{mutating(""), validating("")} {
		e.must(e.cluster.Client.DeleteAllOf(e.Context(), kind.empty(), client.MatchingLabels{"app.kubernetes.io/managed-by": "stagehost"}))
	}
	e.getsAllowed(e.thing("b"), refusedByVet)
	e.remove("guard.wasm")
	e.start()
	e.getsRefused(e.thing("b"), refusedByVet, "told to stop")
}

func TestPhasesThatCannotBeCalled(t *testing.T) {
	e := newEnv(t)
	e.drop(e.admitting(), guard(abi.Phase{Name: "vet", Optional: true}))
	e.start("--webhook-bind-address=0")
	e.gets(plugin("things"), reason, "WebhookUnreachable", message, "~--webhook-bind-address and --webhook-url")
	e.gets(plugin("guard"), ready, "True", message, "~without its optional validate phase vet")
	e.stop()

	// Nothing listens at this URL, as when the API server is in a container.
	e.start("--webhook-bind-address="+e.freeAddress(), "--webhook-url=https://"+e.freeAddress(), "--leader-election-namespace", e.ns)
	e.gets(plugin("things"), reason, "WebhookUnreachable", message, "~connection refused")
	e.isAbsent(validating("guard.configmaps"))
	e.stop()

	e.start("--webhook-bind-address=")
	e.gets(plugin("things"), ready, "True")
	e.getsRefused(e.configMap("bad"), badData, "told to stop")
	e.has(validating("guard.configmaps"), "webhooks.0.failurePolicy", "Ignore")
	e.settings("guard", obj{"grants": obj{"kinds": []obj{}}})
	e.gets(plugin("guard"), ready, "True", message, "~lacks the verb validate")
	e.goes(validating("guard.configmaps"))
}
