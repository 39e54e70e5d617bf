package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Plugin describes a module.
type Plugin struct {
	// Name is a DNS label, and the name of the Plugin object.
	Name    string
	Version string
	// CRDs are YAML or JSON texts of CustomResourceDefinitions for the host to install.
	CRDs        []string
	Permissions abi.Permissions
}

// Part is a [Provider] or an [Extension].
type Part interface{ addTo(r *registry) }

// Register declares the module's one plugin. Call it from init: main does not run in a wasm reactor.
func Register(plugin Plugin, parts ...Part) {
	if registered != nil {
		panic("sdk.Register was called twice; a module holds one plugin")
	}
	registered = newRegistry(plugin, parts)
}

var registered *registry

func init() {
	bridge.Run = func(ctx context.Context, host bridge.Host, input []byte) ([]byte, error) {
		return registered.run(ctx, host, input)
	}
	bridge.Describe = func() ([]byte, error) { return registered.describe() }
	bridge.HostOf = func(group any) bridge.Host { return group.(interface{ host() bridge.Host }).host() }
	bridge.Ask = func(host bridge.Host, to bridge.Import, request []byte) (gjson.Result, error) {
		return askJSON(host, importOf(to), request)
	}
	bridge.Memoize = func(input []byte) *abi.Memoize {
		h, _ := registered.handlerOf(parseCall(nil, input))
		return h.memoize
	}
}

var errNotRegistered = errors.New("the plugin never called sdk.Register; call it from init, since main does not run")

type registry struct {
	description abi.Description
	handlers    []handler
}

// handler is a phase with its object type erased.
type handler struct {
	group, kind string // empty for an entry that is bound at run time
	provider    string
	anyProvider bool
	stage       abi.Stage
	phase       string
	memoize     *abi.Memoize
	run         func(ctx context.Context, call *call) abi.RunOutput
	warm        func()
}

// call is the input of one phase, with the large fields still undecoded.
type call struct {
	host           bridge.Host
	provider       string
	stage, phase   string
	cluster        string
	object, config gjson.Result
	previous       gjson.Result
	request        gjson.Result
}

func newRegistry(plugin Plugin, parts []Part) *registry {
	r := &registry{description: abi.Description{
		ABI: abi.Version, Name: plugin.Name, Version: plugin.Version, CRDs: plugin.CRDs, Permissions: plugin.Permissions,
	}}
	for _, part := range parts {
		part.addTo(r)
	}
	return r
}

func (r *registry) describe() ([]byte, error) {
	if r == nil {
		return nil, errNotRegistered
	}
	return json.Marshal(r.description)
}

// warm has encoding/json study the types of a pass once, before the host takes its snapshot.
func (r *registry) warm() {
	for _, value := range []any{
		abi.RunOutput{}, abi.Error{}, abi.Previous{}, abi.ObjectRef{}, abi.ListRequest{}, abi.PatchRequest{},
		abi.DeleteRequest{}, abi.RequeueRequest{}, abi.EventRequest{}, abi.ApplyRequest{}, applyRequest{}, mergePatchRequest{}, keyRequest{}, []Metadata{{}},
		abi.CELVariable{}, abi.UserInfo{}, abi.FieldError{},
		Object{"": []any{Object{}, map[string]any{}, map[string]string{}, []string{}, []Object{}, "", 0, int32(0), int64(0), 0.0, true}},
	} {
		_, _ = json.Marshal(value)
	}
	for _, h := range r.handlers {
		h.warm()
	}
}

func (r *registry) run(ctx context.Context, host bridge.Host, input []byte) ([]byte, error) {
	c := parseCall(host, input)
	h, err := r.handlerOf(c)
	if err != nil {
		return nil, err
	}
	out := h.run(ctx, c)
	if out.Object != nil && out.Outcome == "" { // encoding/json would check all of it again
		return slices.Concat([]byte(`{"object":`), out.Object, []byte("}")), nil
	}
	return json.Marshal(out)
}

func (r *registry) handlerOf(c *call) (handler, error) {
	if r == nil {
		return handler{}, errNotRegistered
	}
	group, kind := groupOf(c.object.Get("apiVersion").Str), c.object.Get("kind").Str
	for _, h := range r.handlers {
		forKind := h.kind == "" || h.group == group && h.kind == kind
		if forKind && (h.anyProvider || h.provider == c.provider) && string(h.stage) == c.stage && h.phase == c.phase {
			return h, nil
		}
	}
	return handler{}, fmt.Errorf("plugin %s has no %s phase %q for kind %q of group %q", r.description.Name, c.stage, c.phase, kind, group)
}

func parseCall(host bridge.Host, input []byte) *call {
	c := &call{host: host}
	gjson.ParseBytes(input).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "provider":
			c.provider = value.Str
		case "stage":
			c.stage = value.Str
		case "phase":
			c.phase = value.Str
		case "cluster":
			c.cluster = value.Str
		case "object":
			c.object = value
		case "config":
			c.config = value
		case "previous":
			c.previous = value
		case "request":
			c.request = value
		}
		return true
	})
	return c
}

func groupOf(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

// sampleObject takes the warm-up through the code that any object does.
const sampleObject = `{"apiVersion":"a/v1","kind":"A","metadata":{"name":"a","generation":1,"creationTimestamp":"2000-01-01T00:00:00Z",` +
	`"labels":{"a":"b"}},"spec":{}}`
