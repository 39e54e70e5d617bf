package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Group is what a phase works with. It is valid until the phase returns.
type Group[P any] struct {
	// Object is the reconciled object. Changes to its status are stored at the end of the pass, whatever the
	// phase returns. Other changes are dropped; use [Kube.Patch] with [Group.Ref] for those.
	//
	// In the mutate stage every change is kept, and fields that P lacks are left as they are.
	Object P
	// Previous is how the stages before the status stage ended. It is empty in those stages.
	Previous abi.Previous
	// Request is the API server's, in the stages mutate, validate and convert. [Group.Old] decodes its old object.
	Request abi.Request
	Kube    Kube
	State   State
	Cache   Cache
	Codec   Codec
	CEL     CEL
	Log     *slog.Logger

	call                *call
	conditions          []abi.Condition
	removed             []string
	warnings            []string
	omitHostStatus      bool
	labels, annotations map[string]string
}

func newGroup[P any](c *call) *Group[P] {
	return &Group[P]{
		Kube: Kube{host: c.host}, State: State{c.host}, Cache: Cache{c.host}, Codec: Codec{c.host}, CEL: CEL{host: c.host},
		Log: slog.New(logHandler{host: c.host}), call: c,
	}
}

func (p Phase[P]) handler(h handler) handler {
	if p.Run == nil {
		panic(fmt.Sprintf("phase %q has no function", p.Name))
	}
	status := statusAccessor[P]()
	objectShape := shapeOf(reflect.TypeFor[P](), map[reflect.Type]*shape{})
	h.phase, h.memoize = p.Name, p.memoize
	h.run = func(ctx context.Context, c *call) abi.RunOutput {
		g := newGroup[P](c)
		if c.request.Exists() {
			return g.review(ctx, p, objectShape)
		}
		patch, err := g.run(ctx, p, status)
		out := abi.RunOutput{Status: patch, Conditions: g.conditions, RemoveConditions: g.removed, OmitHostStatus: g.omitHostStatus}
		out.SetLabels, out.SetAnnotations = g.labels, g.annotations
		if err != nil {
			out.Outcome, out.Reason = OutcomeOf(err)
			out.Message = err.Error() + sandboxHint(err.Error())
		}
		if delayed, ok := errors.AsType[*delayedError](err); ok {
			g.RequeueAfter(delayed.delay)
		}
		return out
	}
	h.warm = func() {
		var object P
		_ = json.Unmarshal([]byte(`{"metadata":{"labels":{"":""}}}`), &object)
		_, _ = json.Marshal(object)
		_, _ = json.Marshal(status(object))
		if h.stage == abi.StageMutate || h.stage == abi.StageValidate {
			warmReview[P](h.stage, objectShape)
		}
	}
	return h
}

func (g *Group[P]) run(ctx context.Context, phase Phase[P], status func(P) any) (statusPatch []byte, err error) {
	if err := decodeObject(g.call.object, &g.Object); err != nil {
		return nil, Stop("InvalidObject", "%w", err)
	}
	if err := decode(g.call.previous, &g.Previous); err != nil {
		return nil, err
	}
	before, err := json.Marshal(status(g.Object))
	if err != nil {
		return nil, fmt.Errorf("encoding the status: %w", err)
	}
	outcome := phase.Run(ctx, g)
	after, err := json.Marshal(status(g.Object))
	if err != nil {
		return nil, fmt.Errorf("encoding the status: %w", err)
	}
	stored := g.call.object.Get("status")
	if phase.memoize != nil {
		stored = gjson.ParseBytes(before) // a field that the phase was not given may well be stored
	}
	return mergePatch(stored, gjson.ParseBytes(before), gjson.ParseBytes(after)), outcome
}

func decodeObject[P any](object gjson.Result, into *P) error {
	var target any = into
	if t := reflect.TypeFor[P](); t.Kind() == reflect.Pointer && object.IsObject() {
		// A pointer to the pointer would hide from decode that the type decodes itself.
		target = reflect.New(t.Elem()).Convert(t).Interface()
		*into = target.(P)
	}
	if err := decode(object, target); err != nil {
		return fmt.Errorf("the object does not fit the plugin's type %T: %w", *into, err)
	}
	return nil
}

func (g *Group[P]) host() bridge.Host { return g.call.host }

// Ref names the reconciled object.
func (g *Group[P]) Ref() abi.ObjectRef {
	object := g.call.object
	return abi.ObjectRef{
		Cluster: g.call.cluster, APIVersion: object.Get("apiVersion").Str, Kind: object.Get("kind").Str,
		Namespace: object.Get("metadata.namespace").Str, Name: object.Get("metadata.name").Str,
	}
}

// Config decodes the plugin's config into a value. Fields that the config lacks keep what they hold.
func (g *Group[P]) Config(into any) error {
	if err := decode(g.call.config, into); err != nil {
		return Stop("InvalidConfig", "the plugin's config does not fit %T: %w", into, err)
	}
	return nil
}

// SetCondition sets a condition. The host adds the time and generation. Setting Ready overrides the host's own.
func (g *Group[P]) SetCondition(conditionType string, status bool, reason, message string) {
	text := "False"
	if status {
		text = "True"
	}
	g.conditions = append(g.conditions, abi.Condition{Type: conditionType, Status: text, Reason: reason, Message: message})
}

// SetConditionUnknown is [Group.SetCondition] with status Unknown.
func (g *Group[P]) SetConditionUnknown(conditionType, reason, message string) {
	g.conditions = append(g.conditions, abi.Condition{Type: conditionType, Status: "Unknown", Reason: reason, Message: message})
}

// RemoveCondition takes a condition off the object, if it has one of that type.
func (g *Group[P]) RemoveCondition(conditionType string) {
	g.conditions = slices.DeleteFunc(g.conditions, func(c abi.Condition) bool { return c.Type == conditionType })
	g.removed = append(g.removed, conditionType)
}

// SetLabel is for a provider's preflight phase. Once that stage has passed, the host stores the label on the object, in the
// request that adds the finalizer, which saves a write. Other phases use [Kube.MergePatch].
func (g *Group[P]) SetLabel(key, value string) { g.labels = withEntry(g.labels, key, value) }

// SetAnnotation is [Group.SetLabel] for an annotation.
func (g *Group[P]) SetAnnotation(key, value string) {
	g.annotations = withEntry(g.annotations, key, value)
}

func withEntry[V any](entries map[string]V, key string, value V) map[string]V {
	if entries == nil {
		entries = map[string]V{}
	}
	entries[key] = value
	return entries
}

// OmitHostStatus keeps the host from setting observedGeneration and the conditions Ready and Stalled in this pass. It is
// for a provider whose status has to look just like another controller's. Call it in the status stage.
func (g *Group[P]) OmitHostStatus() { g.omitHostStatus = true }

// RequeueAfter asks for another pass within the delay; zero means at once. If this phase ends the pass, the delay
// takes the place of its outcome's.
func (g *Group[P]) RequeueAfter(delay time.Duration) {
	millis := (max(delay, 0) + time.Millisecond - 1).Milliseconds()
	g.logFailure(invoke(g.call.host, requeueImport, abi.RequeueRequest{AfterMillis: millis}, nil))
}

// Event records a Normal Event on the object.
func (g *Group[P]) Event(reason, format string, args ...any) {
	g.event("Normal", reason, fmt.Sprintf(format, args...))
}

// Warning records a Warning Event on the object. In the stages mutate and validate, which record no Event, it is shown to
// whoever made the request.
func (g *Group[P]) Warning(reason, format string, args ...any) {
	if g.call.request.Exists() {
		g.warnings = append(g.warnings, fmt.Sprintf(format, args...))
		return
	}
	g.event("Warning", reason, fmt.Sprintf(format, args...))
}

func (g *Group[P]) event(eventType, reason, message string) {
	g.logFailure(invoke(g.call.host, eventImport, abi.EventRequest{Type: eventType, Reason: reason, Message: message}, nil))
}

func (g *Group[P]) logFailure(err error) {
	if err != nil {
		g.Log.Error(err.Error())
	}
}

// Fetch sends an HTTP request to a granted origin. A response with any status code is not an error.
func (g *Group[P]) Fetch(_ context.Context, request abi.FetchRequest) (abi.FetchResult, error) {
	var result abi.FetchResult
	err := invoke(g.call.host, httpFetchImport, request, &result)
	return result, err
}
