package sdktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// phaseRun answers the host calls of one phase.
type phaseRun struct {
	*Host
	stage  abi.Stage
	self   abi.ObjectRef
	result Result
}

func (r *phaseRun) Log(level slog.Level, message string) { r.t.Logf("%s %s", level, message) }

func (r *phaseRun) Call(name string, request []byte) []byte {
	result, err := r.dispatch(name, request)
	if err == nil {
		return r.encode(abi.Response{Result: r.encode(result)})
	}
	failure, ok := errors.AsType[*abi.Error](err)
	if !ok {
		failure = &abi.Error{Reason: "InternalError", Message: err.Error()}
	}
	return r.encode(abi.Response{Error: failure})
}

// isBarred is as on a host.
func isBarred(stage abi.Stage, name string, request []byte) bool {
	switch name {
	case abi.ImportKubeApply:
		return stage != abi.StageNormal && stage != abi.StageDelete
	case abi.ImportKubeCreate, abi.ImportKubePatch, abi.ImportKubeDelete:
		return stage == abi.StagePreflight || isReview(stage)
	case abi.ImportKubeChildren:
		return isReview(stage)
	case abi.ImportHTTPFetch:
		method := cmp.Or(gjson.GetBytes(request, "method").Str, "GET")
		return stage == abi.StageConvert || isReview(stage) && !strings.EqualFold(method, "GET")
	case abi.ImportKubeGet, abi.ImportKubeList, abi.ImportKubeDiscover, abi.ImportKubeClusters, abi.ImportCacheGet:
		return stage == abi.StageConvert
	}
	return false
}

func (r *phaseRun) dispatch(name string, request []byte) (any, error) {
	if isBarred(r.stage, name, request) {
		return nil, fail(abi.ReasonForbidden, "the %s stage may not call %s", r.stage, name)
	}
	if err := r.reach(gjson.GetBytes(request, "cluster").Str); err != nil {
		return nil, err
	}
	handlers := map[string]func([]byte) (any, error){
		abi.ImportKubeGet:      handle(r.get),
		abi.ImportKubeList:     handle(r.list),
		abi.ImportKubeApply:    handle(r.apply),
		abi.ImportKubeChildren: handle(r.listChildren),
		abi.ImportKubeCreate:   handle(r.create),
		abi.ImportKubePatch:    handle(r.patch),
		abi.ImportKubeDelete:   handle(r.delete),
		abi.ImportKubeDiscover: handle(r.discover),
		abi.ImportKubeClusters: handle(r.clusters),
		abi.ImportRequeue:      handle(r.requeue),
		abi.ImportEvent:        handle(r.event),
		abi.ImportStateGet:     getter(r.state),
		abi.ImportStateSet:     setter(r.state),
		abi.ImportCacheGet:     getter(r.cache),
		abi.ImportCacheSet:     setter(r.cache),
		abi.ImportHTTPFetch:    handle(r.fetch),
		abi.ImportYAMLDecode:   handle(decodeYAML),
		abi.ImportGzipDecode:   handle(gunzip),
		abi.ImportGzipEncode:   handle(gzip),
		abi.ImportMetric:       func([]byte) (any, error) { return struct{}{}, nil },
	}
	if handlers[name] == nil || name == abi.ImportKubeList && gjson.GetBytes(request, "fieldSelector").Exists() {
		return nil, fail(abi.ReasonBadRequest, "an sdktest.Host cannot answer this %s; run the phase in an sdktest.Cluster", name)
	}
	return handlers[name](request)
}

func handle[Request, Result any](call func(Request) (Result, error)) func([]byte) (any, error) {
	return func(data []byte) (any, error) {
		var request Request
		if err := json.Unmarshal(data, &request); err != nil {
			return nil, err
		}
		return call(request)
	}
}

func fail(reason, format string, args ...any) error {
	return &abi.Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func getter(values map[string]json.RawMessage) func([]byte) (any, error) {
	return handle(func(request abi.KeyRequest) (json.RawMessage, error) { return values[request.Key], nil })
}

func setter(values map[string]json.RawMessage) func([]byte) (any, error) {
	return handle(func(request abi.KeyRequest) (struct{}, error) {
		values[request.Key] = request.Value
		return struct{}{}, nil
	})
}

func (r *phaseRun) requeue(request abi.RequeueRequest) (struct{}, error) {
	if delay := time.Duration(request.AfterMillis) * time.Millisecond; r.result.RequeueAfter == nil || delay < *r.result.RequeueAfter {
		r.result.RequeueAfter = &delay
	}
	return struct{}{}, nil
}

func (r *phaseRun) event(request abi.EventRequest) (struct{}, error) {
	r.result.Events = append(r.result.Events, request)
	return struct{}{}, nil
}

func (r *phaseRun) fetch(request abi.FetchRequest) (abi.FetchResult, error) {
	if r.Fetch == nil {
		return abi.FetchResult{}, fail(abi.ReasonForbidden, "set Host.Fetch to answer %s", request.URL)
	}
	return r.Fetch(request)
}
