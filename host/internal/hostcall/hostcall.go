// Package hostcall answers the calls that a guest can make. Every one of them goes through [Phase.Call], and every
// kube access through one grant check.
package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Limits bound one plugin's calls in one pass. Sizes are in bytes.
type Limits struct {
	HostCalls, Events, Watches int
	Memory, State, HTTPBody    int64
	HTTPTimeout                time.Duration
}

// Plugin is the caller.
type Plugin struct {
	Name   string
	Grants grant.Set
	Limits Limits
	Cache  *Cache
	HTTP   *fetch.Client
}

// Pass is what the phases of one pass share. It is not safe for concurrent use.
type Pass struct {
	Kube     Kube
	Children Children
	// Resource and Object are the reconciled object, which a phase's patch brings up to date.
	Resource kube.Resource
	Object   *kube.Object
	// Provider is the plugin that may patch Object with no grant.
	Provider string
	// Superseded is as in [kube.Application].
	Superseded func(kube.Author) bool
	Event      func(eventType, reason, message string)
	// DryRun holds back Events, the cache, and all HTTP but GET. Kube must hold back its own writes.
	DryRun bool

	// Outage is set once a call has failed for a reason outside the plugin.
	Outage bool

	state map[string]stateValue
	usage map[string]*usage
}

type usage struct {
	calls, events int
	watches       map[watched]struct{}
}

// Phase answers the calls of one phase.
type Phase struct {
	pass   *Pass
	plugin *Plugin
	stage  abi.Stage
	name   string
	usage  *usage

	stateBefore map[string]stateValue

	// Requeue is the soonest requeue that the phase asked for, or nil.
	Requeue *time.Duration
	// ApplyFailed is set if the phase may have meant to apply more than it did.
	ApplyFailed bool
}

// Begin returns the host side of a phase.
func (p *Pass) Begin(plugin *Plugin, stage abi.Stage, name string) *Phase {
	if p.usage == nil {
		p.usage, p.state = map[string]*usage{}, map[string]stateValue{}
	}
	if p.usage[plugin.Name] == nil {
		p.usage[plugin.Name] = &usage{watches: map[watched]struct{}{}}
	}
	return &Phase{pass: p, plugin: plugin, stage: stage, name: name, usage: p.usage[plugin.Name], stateBefore: maps.Clone(p.state)}
}

// DiscardState undoes the phase's state changes.
func (p *Phase) DiscardState() { p.pass.state = p.stateBefore }

type handler struct {
	// barred are the stages that may not make the call.
	barred []abi.Stage
	call   func(p *Phase, ctx context.Context, request []byte) (json.RawMessage, error)
}

var (
	notInPreflight = []abi.Stage{abi.StagePreflight}
	empty          = json.RawMessage("{}")

	handlers = map[string]handler{
		abi.ImportRequeue:      {nil, typed((*Phase).requeue)},
		abi.ImportKubeGet:      {nil, typed((*Phase).get)},
		abi.ImportKubeList:     {nil, typed((*Phase).list)},
		abi.ImportKubeChildren: {nil, typed((*Phase).children)},
		abi.ImportKubeDiscover: {nil, typed((*Phase).discover)},
		abi.ImportKubeApply:    {[]abi.Stage{abi.StagePreflight, abi.StageStatus}, typed((*Phase).apply)},
		abi.ImportKubeCreate:   {notInPreflight, typed((*Phase).create)},
		abi.ImportKubePatch:    {notInPreflight, typed((*Phase).patch)},
		abi.ImportKubeDelete:   {notInPreflight, typed((*Phase).delete)},
		abi.ImportEvent:        {nil, typed((*Phase).event)},
		abi.ImportStateGet:     {nil, typed((*Phase).stateGet)},
		abi.ImportStateSet:     {nil, typed((*Phase).stateSet)},
		abi.ImportCacheGet:     {nil, typed((*Phase).cacheGet)},
		abi.ImportCacheSet:     {nil, typed((*Phase).cacheSet)},
		abi.ImportHTTPFetch:    {nil, typed((*Phase).fetch)},
	}
)

// Imports returns the names of the calls.
func Imports() []string { return slices.Sorted(maps.Keys(handlers)) }

func typed[Request any](call func(*Phase, context.Context, Request) (json.RawMessage, error)) func(*Phase, context.Context, []byte) (json.RawMessage, error) {
	return func(p *Phase, ctx context.Context, data []byte) (json.RawMessage, error) {
		var request Request
		if len(data) > 0 {
			if err := json.Unmarshal(data, &request); err != nil {
				return nil, badRequest("the request is not what docs/abi.md describes: %v", err)
			}
		}
		return call(p, ctx, request)
	}
}

// Call answers one call. It fails only if the pass must end: on a broken limit, or with its context.
func (p *Phase) Call(ctx context.Context, name string, request []byte) ([]byte, error) {
	if err := p.count(1); err != nil {
		return nil, err
	}
	var result json.RawMessage
	var err error
	switch h, known := handlers[name]; {
	case !known:
		err = badRequest("there is no import %s", name)
	case slices.Contains(h.barred, p.stage):
		err = forbidden("the %s stage may not call %s; move the call to a normal phase", p.stage, name)
	default:
		result, err = h.call(p, ctx, request)
	}
	if err == nil {
		return slices.Concat([]byte(`{"result":`), result, []byte("}")), nil
	}
	p.ApplyFailed = p.ApplyFailed || name == abi.ImportKubeApply
	if fault, isFault := errors.AsType[*sandbox.Fault](err); isFault {
		return nil, fault
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return json.Marshal(abi.Response{Error: p.explain(err)})
}

func (p *Phase) count(calls int) error {
	if p.usage.calls += calls; p.usage.calls > p.plugin.Limits.HostCalls {
		return sandbox.OverLimit("hostCalls", strconv.Itoa(p.plugin.Limits.HostCalls))
	}
	return nil
}

// explain turns an error into the ABI's.
func (p *Phase) explain(err error) *abi.Error {
	if own, isOwn := errors.AsType[*abi.Error](err); isOwn {
		return own
	}
	_, denied := errors.AsType[*grant.Denied](err)
	_, refused := errors.AsType[*fetch.Refused](err)
	if denied || refused {
		return &abi.Error{Reason: abi.ReasonForbidden, Message: err.Error()}
	}
	p.pass.Outage = p.pass.Outage || kube.IsOutage(err)
	return &abi.Error{Reason: ReasonOf(err), Message: err.Error()}
}

// ReasonOf returns the Kubernetes status reason for an error.
func ReasonOf(err error) string {
	reason := apierrors.ReasonForError(err)
	switch {
	case reason != metav1.StatusReasonUnknown:
	case errors.Is(err, context.DeadlineExceeded):
		reason = metav1.StatusReasonTimeout
	case errors.As(err, new(apierrors.APIStatus)):
		reason = metav1.StatusReasonInternalError
	default:
		reason = metav1.StatusReasonServiceUnavailable
	}
	return string(reason)
}

func badRequest(format string, args ...any) error {
	return &abi.Error{Reason: abi.ReasonBadRequest, Message: fmt.Sprintf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return &abi.Error{Reason: abi.ReasonForbidden, Message: fmt.Sprintf(format, args...)}
}
