package invoke

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/codes"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/internal/memo"
)

var countedReasons = []string{
	abi.ReasonNotFound, abi.ReasonNoKindMatch, abi.ReasonNoSuchCluster, abi.ReasonAlreadyExists, abi.ReasonConflict, abi.ReasonForbidden,
	abi.ReasonInvalid, abi.ReasonBadRequest, "ServiceUnavailable", "Timeout", "TooManyRequests", "InternalError",
	abi.ReasonOverBudget,
}

// guestHost is the host as one phase sees it.
type guestHost struct {
	invoker *Invoker
	step    pipeline.Step
	calls   *hostcall.Phase
}

func (h *guestHost) Call(ctx context.Context, name string, request []byte) ([]byte, error) {
	i := h.invoker
	ctx, span := i.Tracer.Start(ctx, name)
	defer span.End()
	began := time.Now()
	response, err := i.Player.Call(name, request, func() ([]byte, error) { return h.calls.Call(ctx, name, request) })
	i.Tape.Call(name, request, response)
	metrics.CallSeconds.WithLabelValues(i.Type, h.step.Plugin, name).Observe(time.Since(began).Seconds())
	if bytes.HasPrefix(response, []byte(`{"error"`)) {
		reason := gjson.GetBytes(response, "error.reason").Str
		span.SetStatus(codes.Error, reason)
		if !slices.Contains(countedReasons, reason) {
			reason = "Other" // a webhook or a workload cluster can give any
		}
		metrics.CallErrors.WithLabelValues(i.Type, h.step.Plugin, name, reason).Inc()
	}
	return response, err
}

func (h *guestHost) Log(level sandbox.LogLevel, message string) {
	i := h.invoker
	if i.Calls.DryRun {
		return // it would tell of things that are not happening
	}
	i.Tape.Log(message)
	level.Write(i.Log.WithValues("object", i.Calls.Object.Key(), "plugin", h.step.Plugin, "phase", h.step.Name), message)
}

// input is [abi.RunInput], put together by hand so that the object is not parsed again for each phase.
func (i *Invoker) input(request Request, body []byte) ([]byte, error) {
	step := request.Step
	input := make([]byte, 0, len(body)+len(request.Config)+len(i.Review)+512)
	// These names hold only characters that Go and JSON quote alike.
	input = fmt.Appendf(input, `{"provider":%q,"stage":%q,"phase":%q,`, i.Provider, step.Stage, step.Name)
	input = fmt.Appendf(input, `"cluster":%s,"config":%s,`, gjson.AppendJSONString(nil, i.Calls.Cluster), request.Config)
	if request.Previous != nil {
		encoded, err := json.Marshal(request.Previous)
		if err != nil {
			return nil, err
		}
		input = fmt.Appendf(input, `"previous":%s,`, encoded)
	}
	if i.Review != nil {
		input = fmt.Appendf(input, `"request":%s,`, i.Review)
	} else if !request.Status.IsEmpty() {
		object := &kube.Object{Body: body}
		pending, err := json.Marshal(request.Status.Over(object.Status(), i.Stamp))
		if err != nil {
			return nil, err
		}
		body = object.WithStatus(pending)
	}
	if step.Memoize != nil {
		body = memo.Narrow(body, step.Memoize.Fields)
	}
	input = append(input, `"object":`...)
	return append(append(input, body...), '}'), nil
}
