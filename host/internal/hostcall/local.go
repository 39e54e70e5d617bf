package hostcall

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// entryCost is what a key takes beyond its text, so that empty values reach the limits too.
const entryCost = 64

var null = json.RawMessage("null")

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// millis converts with a ceiling of a year, below which nothing overflows.
func millis(n int64) time.Duration {
	return time.Duration(min(n, (365*24*time.Hour).Milliseconds())) * time.Millisecond
}

func (p *Phase) requeue(_ context.Context, request abi.RequeueRequest) (json.RawMessage, error) {
	if request.AfterMillis < 0 {
		return nil, badRequest("afterMillis is negative")
	}
	if delay := millis(request.AfterMillis); p.Requeue == nil || delay < *p.Requeue {
		p.Requeue = &delay
	}
	return empty, nil
}

func (p *Phase) event(_ context.Context, request abi.EventRequest) (json.RawMessage, error) {
	eventType := cmp.Or(request.Type, corev1.EventTypeNormal)
	if eventType != corev1.EventTypeNormal && eventType != corev1.EventTypeWarning {
		return nil, badRequest(`an Event's type is "Normal" or "Warning", not %q`, request.Type)
	}
	p.usage.events++
	if p.usage.events > p.plugin.Limits.Events {
		return nil, sandbox.OverLimit("events", strconv.Itoa(p.plugin.Limits.Events))
	}
	if !p.pass.DryRun {
		p.pass.Event(eventType, request.Reason, request.Message)
	}
	return empty, nil
}

type stateValue struct {
	value  json.RawMessage
	writer string
}

func (p *Phase) stateKey(key string, write bool) (string, error) {
	if key == "" {
		return "", badRequest("the key is empty")
	}
	if !strings.Contains(key, "/") {
		key = p.plugin.Name + "/" + key
	}
	return key, p.plugin.Grants.State(key, write)
}

func (p *Phase) stateGet(_ context.Context, request abi.KeyRequest) (json.RawMessage, error) {
	key, err := p.stateKey(request.Key, false)
	if stored, exists := p.pass.state[key]; exists && err == nil {
		return stored.value, nil
	}
	return null, err
}

func (p *Phase) stateSet(_ context.Context, request abi.KeyRequest) (json.RawMessage, error) {
	key, err := p.stateKey(request.Key, true)
	if err != nil {
		return nil, err
	}
	if isNull(request.Value) {
		delete(p.pass.state, key)
		return empty, nil
	}
	size := len(key) + len(request.Value) + entryCost
	for other, stored := range p.pass.state {
		if stored.writer == p.plugin.Name && other != key {
			size += len(other) + len(stored.value) + entryCost
		}
	}
	if int64(size) > p.plugin.Limits.State {
		return nil, sandbox.OverLimit("state", sandbox.Size(p.plugin.Limits.State))
	}
	p.pass.state[key] = stateValue{request.Value, p.plugin.Name}
	return empty, nil
}

func (p *Phase) cacheGet(_ context.Context, request abi.KeyRequest) (json.RawMessage, error) {
	value := p.plugin.Cache.get(cacheKey{cluster: p.pass.Cluster, namespace: p.home(), key: request.Key})
	p.pass.MetSecrets = p.pass.MetSecrets || !isNull(value) // the cache is where tokens are kept
	return value, nil
}

func (p *Phase) cacheSet(_ context.Context, request abi.KeyRequest) (json.RawMessage, error) {
	if request.Key == "" || request.TTLMillis < 0 {
		return nil, badRequest("the key is empty, or ttlMillis is negative")
	}
	p.pass.MetSecrets = true
	if !p.pass.DryRun {
		p.plugin.Cache.set(cacheKey{cluster: p.pass.Cluster, namespace: p.home(), key: request.Key}, request.Value, millis(request.TTLMillis))
	}
	return empty, nil
}
