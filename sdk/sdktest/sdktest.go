// Package sdktest tests the registered plugin under plain go test, with no API server and no wasm.
//
// A [Cluster] runs whole passes with the host's own code. A [Host] runs one phase against a map.
package sdktest

import (
	"cmp"
	"encoding/json"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/internal/memo"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Host stands in for Stagehost during one pass: state lasts from one Run to the next. Set its fields before Run.
//
// It does not check grants, validate or default objects, or prune, and has no CEL, connections or field selectors. A kind is
// taken to be namespaced unless it is in [Host.ClusterScoped].
type Host struct {
	// Config is the plugin's config.
	Config any
	// Provider is the name of the provider to run, if it has one.
	Provider string
	// Previous is what the status stage is told. It defaults to how the last phase of another stage ended.
	Previous abi.Previous
	// OldObject makes a request of the stages mutate and validate an UPDATE. Without it that is a CREATE.
	OldObject any
	// Request is the rest of what those stages are told. Its Operation, if set, comes first.
	Request abi.Request
	// Fetch answers HTTP requests. Without it they are forbidden.
	Fetch func(abi.FetchRequest) (abi.FetchResult, error)
	// ClusterScoped lists the kinds that have no namespace. It starts with the common built-in ones.
	ClusterScoped []string
	// Clusters are the fleet. Calls to one that is not connected fail.
	Clusters []abi.Cluster

	t        testing.TB
	objects  map[abi.ObjectRef]json.RawMessage
	children map[abi.ObjectRef]bool
	state    map[string]json.RawMessage
	cache    map[string]json.RawMessage
	created  int
}

// Result is what a phase did.
type Result struct {
	Outcome    abi.Outcome
	Reason     string
	Message    string
	Conditions []abi.Condition
	// RemovedConditions are the types that it took off the object.
	RemovedConditions []string
	// Applied names the objects that it applied, in order. [Host.Get] reads them.
	Applied []abi.ObjectRef
	Events  []abi.EventRequest
	// RequeueAfter is the soonest requeue that it asked for, or nil.
	RequeueAfter *time.Duration
	// Warnings and Fields are what a mutate or validate phase tells whoever made the request.
	Warnings []string
	Fields   []abi.FieldError
}

// New returns a host whose cluster holds the objects.
func New(t testing.TB, objects ...any) *Host {
	t.Helper()
	h := &Host{
		Previous:      abi.Previous{Outcome: abi.OutcomeContinue},
		ClusterScoped: []string{"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition"},
		t:             t, objects: map[abi.ObjectRef]json.RawMessage{}, children: map[abi.ObjectRef]bool{},
		state: map[string]json.RawMessage{}, cache: map[string]json.RawMessage{},
	}
	h.Put(objects...)
	return h
}

// Put adds objects to the cluster, or replaces them.
func (h *Host) Put(objects ...any) {
	h.t.Helper()
	h.PutIn("", objects...)
}

// PutIn is [Host.Put] for one of [Host.Clusters].
func (h *Host) PutIn(cluster string, objects ...any) {
	h.t.Helper()
	for _, object := range objects {
		encoded := h.encode(object)
		ref := h.refOf(encoded)
		ref.Cluster = cluster
		h.objects[ref] = encoded
	}
}

// Get decodes an object of the cluster into a value, and reports whether it exists.
func (h *Host) Get(ref abi.ObjectRef, into any) bool {
	h.t.Helper()
	return h.decode(h.objects[ref], into)
}

// SetState stands in for an earlier phase. The key is written as the phase under test writes it.
func (h *Host) SetState(key string, value any) {
	h.t.Helper()
	h.state[key] = h.encode(value)
}

// GetState decodes a state key into a value, and reports whether it is set.
func (h *Host) GetState(key string, into any) bool {
	h.t.Helper()
	return h.decode(h.state[key], into)
}

// Run runs one phase on an object, which must be a pointer, and updates the object with the phase's changes.
func (h *Host) Run(stage abi.Stage, phase string, object any) Result {
	h.t.Helper()
	if isReview(stage) {
		return h.review(stage, phase, object)
	}
	encoded := h.encode(object)
	run := &phaseRun{Host: h, stage: stage, self: h.refOf(encoded)}
	h.objects[run.self] = encoded
	input := abi.RunInput{Provider: h.Provider, Stage: stage, Phase: phase, Object: encoded, Config: h.encode(h.Config)}
	if memoize := bridge.Memoize(h.encode(input)); memoize != nil {
		input.Object = memo.Narrow(encoded, memoize.Fields)
	}
	if stage == abi.StageStatus {
		input.Previous = &h.Previous
	}
	raw, err := bridge.Run(h.t.Context(), run, h.encode(input))
	if err != nil {
		h.t.Fatal(err)
	}

	var output abi.RunOutput
	h.decode(raw, &output)
	output.Outcome = cmp.Or(output.Outcome, abi.OutcomeContinue)
	if stage != abi.StagePreflight && setsMetadata(output) {
		h.t.Fatalf("%s phase %s calls SetLabel or SetAnnotation, which the host allows only in preflight", stage, phase)
	}
	if changes := changesOf(output); len(changes) > 0 && h.objects[run.self] != nil { // the phase may have deleted it
		if h.objects[run.self], err = jsonpatch.MergePatch(h.objects[run.self], h.encode(changes)); err != nil {
			h.t.Fatal(err)
		}
	}
	h.decode(h.objects[run.self], object)
	if stage != abi.StageStatus {
		h.Previous = abi.Previous{Outcome: output.Outcome, Phase: phase, Reason: output.Reason, Message: output.Message}
	}
	run.result.Outcome, run.result.Reason, run.result.Message = output.Outcome, output.Reason, output.Message
	run.result.Conditions = output.Conditions
	run.result.RemovedConditions = output.RemoveConditions
	return run.result
}

// changesOf returns what the host would store of an output, as a merge patch.
func changesOf(output abi.RunOutput) sdk.Object {
	changes := sdk.Object{}
	if output.Status != nil {
		changes["status"] = output.Status
	}
	if output.Outcome == abi.OutcomeContinue && setsMetadata(output) {
		changes["metadata"] = sdk.ObjectMeta{Labels: output.SetLabels, Annotations: output.SetAnnotations}
	}
	return changes
}

func setsMetadata(output abi.RunOutput) bool {
	return len(output.SetLabels)+len(output.SetAnnotations) > 0
}
