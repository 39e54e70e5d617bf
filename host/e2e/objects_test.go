package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

type obj = map[string]any

// ref names an object.
type ref struct{ apiVersion, kind, namespace, name string }

func (r ref) String() string { return r.kind + " " + r.name }

func (r ref) in(namespace string) ref {
	r.namespace = namespace
	return r
}

// with returns the object with the given fields, and metadata merged over its name.
func (r ref) with(fields obj) obj {
	metadata := obj{"name": r.name}
	if r.namespace != "" {
		metadata["namespace"] = r.namespace
	}
	whole := obj{"apiVersion": r.apiVersion, "kind": r.kind}
	for key, value := range fields {
		whole[key] = value
	}
	given, _ := fields["metadata"].(obj)
	for key, value := range given {
		metadata[key] = value
	}
	whole["metadata"] = metadata
	return whole
}

func (r ref) request() obj {
	return obj{"apiVersion": r.apiVersion, "kind": r.kind, "namespace": r.namespace, "name": r.name}
}

func (r ref) empty() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: r.with(nil)}
}

func (e *env) thing(name string) ref     { return ref{e.group + "/v1", "Thing", e.ns, name} }
func (e *env) configMap(name string) ref { return ref{"v1", "ConfigMap", e.ns, name} }
func (e *env) secret(name string) ref    { return ref{"v1", "Secret", e.ns, name} }
func (e *env) things() ref               { return providerType("things." + e.group) }
func plugin(name string) ref             { return ref{"stagehost.dev/v1alpha1", "Plugin", "", name} }
func providerType(name string) ref       { return ref{"stagehost.dev/v1alpha1", "ProviderType", "", name} }
func namespace(name string) ref          { return ref{"v1", "Namespace", "", name} }
func mutating(typeName string) ref {
	return ref{"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "stagehost." + typeName}
}

func validating(typeName string) ref {
	return ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "stagehost." + typeName}
}

func crd(name string) ref {
	return ref{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name}
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// create waits for the object's kind to be served.
func (e *env) create(r ref, fields obj) ref {
	e.Helper()
	e.createJSON(encode(r.with(fields)))
	return r
}

func (e *env) createJSON(data []byte) {
	e.Helper()
	var err error
	e.until(func() error {
		var object unstructured.Unstructured
		e.must(object.UnmarshalJSON(data))
		if err = e.cluster.Client.Create(e.Context(), &object); meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || callsAnOldWebhook(err) {
			return err
		}
		return nil
	})
	e.must(err)
}

// sample creates the objects of an example's sample.yaml.
func (e *env) sample(example string) {
	e.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", example, "sample.yaml"))
	e.must(err)
	documents, err := source.Documents(text)
	e.must(err)
	for _, document := range documents {
		e.createJSON([]byte(strings.NewReplacer(`"default"`, `"`+e.ns+`"`, `"team-a"`, `"`+e.ns+`-a"`).Replace(string(document))))
	}
}

// get returns a value that does not exist if the object does not.
func (e *env) get(r ref) gjson.Result {
	e.Helper()
	object, err := e.tryGet(r)
	e.must(err)
	return object
}

func (e *env) tryGet(r ref) (gjson.Result, error) {
	object := r.empty()
	err := e.cluster.Client.Get(e.Context(), client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return gjson.Result{}, nil
	}
	return gjson.ParseBytes(encode(object)), err
}

func (e *env) list(r ref) []gjson.Result {
	e.Helper()
	list := &unstructured.UnstructuredList{Object: obj{"apiVersion": r.apiVersion, "kind": r.kind + "List"}}
	e.must(e.cluster.Client.List(e.Context(), list, client.InNamespace(r.namespace)))
	return gjson.ParseBytes(encode(list.Items)).Array()
}

func (e *env) tryPatch(r ref, patch obj) error {
	return e.cluster.Client.Patch(e.Context(), r.empty(), client.RawPatch(types.MergePatchType, encode(patch)))
}

func (e *env) patch(r ref, patch obj) {
	e.Helper()
	var err error
	e.until(func() error {
		if err = e.tryPatch(r, patch); callsAnOldWebhook(err) {
			return err
		}
		return nil
	})
	e.must(err)
}

// callsAnOldWebhook is true until the API server has taken up the port of a host that was started again.
func callsAnOldWebhook(err error) bool {
	return refusalSays(err, "failed calling webhook", "connection refused") == nil
}

func (e *env) patchStatus(r ref, status obj) {
	e.Helper()
	e.must(e.cluster.Client.Status().Patch(e.Context(), r.empty(), client.RawPatch(types.MergePatchType, encode(obj{"status": status}))))
}

func (e *env) annotate(r ref, key string, value any) {
	e.Helper()
	e.patch(r, obj{"metadata": obj{"annotations": obj{key: value}}})
}

func (e *env) label(r ref, key string, value any) {
	e.Helper()
	e.patch(r, obj{"metadata": obj{"labels": obj{key: value}}})
}

func (e *env) delete(r ref, options ...client.DeleteOption) {
	e.Helper()
	e.must(e.cluster.Client.Delete(e.Context(), r.empty(), options...))
}

// poke changes nothing that matters, and waits for a pass that has seen the change. Whatever was on its way to the
// host through the same watch has arrived by then.
func (e *env) poke(r ref) {
	e.Helper()
	for range 2 { // the first may have been under way already
		before := len(e.passes(r.name))
		e.pokes++
		e.annotate(r, "poke", fmt.Sprint(e.pokes))
		e.untilPasses(r.name, before+1)
	}
}

// matches checks pairs of a gjson path and its value. A value that begins with ~ need only be contained.
func (e *env) matches(r ref, pairs ...string) error {
	e.Helper()
	object, err := e.tryGet(r)
	if err != nil {
		return err // a read fails until a host that has just started serves conversion
	}
	if !object.Exists() {
		return fmt.Errorf("%s does not exist", r)
	}
	for i := 0; i < len(pairs); i += 2 {
		got := object.Get(pairs[i]).String()
		if part, partial := strings.CutPrefix(pairs[i+1], "~"); partial && !strings.Contains(got, part) || !partial && got != pairs[i+1] {
			return fmt.Errorf("%s: %s is %q, want %q; status: %s", r, pairs[i], got, pairs[i+1], object.Get("status").Raw)
		}
	}
	return nil
}

// has checks an object now, and gets waits until it is so.
func (e *env) has(r ref, pairs ...string) {
	e.Helper()
	e.must(e.matches(r, pairs...))
}

func (e *env) gets(r ref, pairs ...string) {
	e.Helper()
	e.until(func() error { return e.matches(r, pairs...) })
}

func (e *env) goes(refs ...ref) {
	e.Helper()
	for _, r := range refs {
		e.until(func() error { return unless(!e.get(r).Exists(), "%s still exists: %s", r, e.get(r).Raw) })
	}
}

func (e *env) isAbsent(r ref) {
	e.Helper()
	e.must(unless(!e.get(r).Exists(), "%s exists", r))
}

// Paths for has and gets.
const (
	ready      = `status.conditions.#(type=="Ready").status`
	reason     = `status.conditions.#(type=="Ready").reason`
	message    = `status.conditions.#(type=="Ready").message`
	lastGood   = `status.lastGood.version`
	finalizers = `metadata.finalizers`
	uid        = `metadata.uid`
	parentMark = `metadata.labels.stagehost\.dev/parent`

	hostFinalizer = `["stagehost.dev/finalizer"]`
)

// settles waits until the host has seen the object's present generation, and then checks the pairs.
func (e *env) settles(r ref, pairs ...string) {
	e.Helper()
	e.gets(r, append([]string{"status.observedGeneration", e.get(r).Get("metadata.generation").String()}, pairs...)...)
}

func (e *env) events(r ref) (found []string) {
	e.Helper()
	var events corev1.EventList
	e.must(e.cluster.Client.List(e.Context(), &events, client.MatchingFields{"involvedObject.uid": e.get(r).Get(uid).Str}))
	for _, event := range events.Items {
		found = append(found, fmt.Sprintf("%s %s x%d: %s", event.Type, event.Reason, event.Count, event.Message))
	}
	return found
}

func (e *env) getsEvent(r ref, parts ...string) {
	e.Helper()
	e.until(func() error {
		events := strings.Join(e.events(r), "\n")
		for _, part := range parts {
			if !strings.Contains(events, part) {
				return fmt.Errorf("no Event of %s has %q:\n%s", r, part, events)
			}
		}
		return nil
	})
}
