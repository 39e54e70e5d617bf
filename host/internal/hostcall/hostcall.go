// Package hostcall answers the calls that a guest can make. Every one of them goes through [Phase.Call], and every
// kube access through one grant check. imports.go has the one table of them.
//
// It calls packages grant, childset, session, fetch, tcp, metrics and expression. Its one lock, that of a [Cache], is never held during a call.
package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator/informer"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/tcp"
)

// Limits bound one plugin's calls in one pass. Sizes are in bytes.
type Limits struct {
	HostCalls, Events, Watches, CELCost int
	Memory, State, Codec, HTTPBody      int64
	HTTPTimeout, ExecTimeout            time.Duration
	TCP                                 tcp.Limits
	ExecOutput                          int64
	// MetricSeries is over all passes.
	MetricSeries int
}

// Plugin is the caller.
type Plugin struct {
	Name   string
	Grants grant.Set
	// Identity is whom its requests to the API server are made as.
	Identity kube.Identity
	Limits   Limits
	Cache    *Cache
	HTTP     *fetch.Client
	Dialer   egress.Dialer
	// StandIn is nil except under sdktest.
	StandIn StandIn
	// Informers is nil unless it is an imported operator.
	Informers *informer.Set
}

// StandIn answers an http_fetch or a kube_exec that the grants allow, in place of the server.
type StandIn func(name string, request any) (json.RawMessage, error)

// Pass is what the phases of one pass share. It is not safe for concurrent use.
type Pass struct {
	// Children has the pass's session too.
	Children *childset.Set
	Fleet    Fleet
	// Type is the name of the ProviderType, and Cluster that of the object's cluster, if that is one of the fleet.
	Type, Cluster string
	// Resource and Object are the reconciled object, which a phase's patch brings up to date.
	Resource kube.Resource
	Object   *kube.Object
	// Provider is the plugin that may patch Object with no grant.
	Provider string
	// Superseded is as in [childset.Application].
	Superseded func(childset.Author) bool
	Event      func(eventType, reason, message string)
	// OperatorEvent is nil where an imported operator's Events are dropped.
	OperatorEvent func(*corev1.Event)
	// DryRun holds back Events, the cache, metrics and all that GetOnly does. The session must hold back its own writes.
	DryRun bool
	// GetOnly holds back connections, commands, and all HTTP but GET.
	GetOnly bool

	// Outage is set once a call has failed for a reason outside the plugin.
	Outage bool
	// MetSecrets is set once a call may have carried some, and HeldBack once one of those was held back.
	MetSecrets, HeldBack bool
	// Spared holds the other clusters in which a call has failed, so that the phases may have applied less than they
	// meant to. Blind is set if they could not even list the clusters.
	Spared map[string]bool
	Blind  bool

	state map[string]stateValue
	usage map[string]*usage
}

type usage struct {
	calls, events  int
	coded, celCost int64
	watches        map[watched]struct{}
	connections    *tcp.Set
}

// Phase answers the calls of one phase.
type Phase struct {
	pass   *Pass
	plugin *Plugin
	stage  abi.Stage
	name   string
	usage  *usage

	stateBefore map[string]stateValue
	recording   *memo
	// reaching is the other cluster that the running call is about, and independent is as its options say.
	reaching    string
	independent bool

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

// Close ends the connections of all plugins.
func (p *Pass) Close() {
	for _, used := range p.usage {
		if used.connections != nil {
			used.connections.Close()
		}
	}
}

// checkSend comes before whatever may change something outside the API server. A dry run says what it does instead.
func (p *Phase) checkSend(dryRunDoes string) error {
	if p.pass.DryRun || p.pass.GetOnly && p.plugin.StandIn == nil {
		p.pass.HeldBack = true
		return &abi.Error{Reason: string(metav1.StatusReasonServiceUnavailable), Message: "a dry run " + dryRunDoes}
	}
	return p.pass.Children.Session().CheckWrite()
}

// DiscardState undoes the phase's state changes.
func (p *Phase) DiscardState() { p.pass.state = maps.Clone(p.stateBefore) }

var empty = json.RawMessage("{}")

// Call answers one call. It fails only if the pass must end: on a broken limit, or with its context.
func (p *Phase) Call(ctx context.Context, name string, request []byte) ([]byte, error) {
	var c call
	h, known := imports[name]
	switch barred := whyBarred(name, p.stage); {
	case !known:
		c = failing(badRequest("there is no import %s", name))
	case barred != "":
		c = failing(forbidden("the %s stage may not call %s; %s", p.stage, name, barred))
	default:
		c = h.decode(request)
	}
	a, err := p.answer(ctx, name, c)
	if err != nil {
		return nil, err
	}
	p.record(name, c, request, a)
	return a.response(), nil
}

// answer is the one field of an [abi.Response].
type answer struct {
	field string
	value json.RawMessage
}

func (a answer) response() []byte {
	return slices.Concat([]byte(`{"`+a.field+`":`), a.value, []byte("}"))
}

func (a answer) digest() uint64 { return maphash.Bytes(seed, a.value) ^ maphash.String(seed, a.field) }

func (p *Phase) answer(ctx context.Context, name string, c call) (answer, error) {
	if err := p.count(1); err != nil {
		return answer{}, err
	}
	p.reaching, p.independent = "", false
	result, err := c(p, ctx)
	if err == nil {
		return answer{"result", result}, nil
	}
	isApply := name == abi.ImportKubeApply
	isAnswer := (apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)) && !isApply
	if !isAnswer && p.reaching != "" {
		p.spare(p.reaching)
	}
	if isApply && (p.reaching == "" || !p.independent) {
		p.ApplyFailed = true
	}
	if fault, isFault := errors.AsType[*sandbox.Fault](err); isFault {
		return answer{}, fault
	}
	if ctx.Err() != nil {
		return answer{}, context.Cause(ctx)
	}
	explained, err := json.Marshal(p.explain(err))
	return answer{"error", explained}, err
}

func (p *Phase) count(calls int) error {
	p.usage.calls += calls
	if p.usage.calls > p.plugin.Limits.HostCalls {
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
	_, refused := errors.AsType[*egress.Refused](err)
	if denied || refused {
		return &abi.Error{Reason: abi.ReasonForbidden, Message: err.Error()}
	}
	p.pass.Outage = p.pass.Outage || kube.IsOutage(err) || apierrors.ReasonForError(err) == kube.ReasonOverBudget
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
