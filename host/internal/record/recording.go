// Package record keeps passes, and plays them back to a guest.
package record

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Version is that of the stored format.
const Version = 1

// Recording is one pass: all that its guests were given, and what they did with it.
type Recording struct {
	Version int `json:"version"`
	// Type is the name of the ProviderType, and Spec what an administrator had set on it.
	Type string                    `json:"type"`
	Spec v1alpha1.ProviderTypeSpec `json:"spec"`
	// Provider is the name of the provides entry.
	Provider string `json:"provider,omitempty"`
	// Cluster is the object's, if that is one of the fleet.
	Cluster string `json:"cluster,omitempty"`
	// Stage and Request are set if it is of a request of the API server's, and not of a pass.
	Stage   abi.Stage    `json:"stage,omitempty"`
	Request *abi.Request `json:"request,omitempty"`
	// Object is as the pass found it.
	Object  json.RawMessage  `json:"object"`
	Began   time.Time        `json:"began"`
	Verdict v1alpha1.Verdict `json:"verdict"`
	// Redacted is set if what might hold secrets was left out.
	Redacted bool `json:"redacted,omitempty"`
	// Kinds are those that the pass used, the object's own first.
	Kinds   []Kind    `json:"kinds"`
	Plugins []*Plugin `json:"plugins"`
	Phases  []*Phase  `json:"phases"`
}

// SetKinds notes the object's resource, and those that were read.
func (r *Recording) SetKinds(own kube.Resource, read []kube.Resource) {
	for _, resource := range lists.Union([]kube.Resource{own}, read...) {
		r.Kinds = append(r.Kinds, Kind{
			APIVersion: resource.APIVersion(), Kind: resource.Kind, Plural: resource.Plural, Namespaced: resource.Namespaced, HasStatus: resource.HasStatus,
		})
	}
}

// Kind is how the cluster served a kind.
type Kind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced,omitempty"`
	HasStatus  bool   `json:"hasStatus,omitempty"`
}

// Plugin is one of the pipeline's plugins.
type Plugin struct {
	Name              string `json:"name"`
	v1alpha1.Revision `json:",inline"`
	Grants            *v1alpha1.Grants `json:"grants,omitempty"`
	StartUp           sandbox.Readings `json:"startUp"`

	// Module returns the module's bytes.
	Module func() ([]byte, error) `json:"-"`
	// HandlesSecrets is set if its grants let it come by secrets in any pass.
	HandlesSecrets bool `json:"-"`
}

// Phase is one run of a phase.
type Phase struct {
	Stage  abi.Stage `json:"stage"`
	Plugin string    `json:"plugin"`
	Name   string    `json:"name"`
	// Object is set if a write had changed it since the phase before.
	Object   json.RawMessage  `json:"object,omitempty"`
	Readings sandbox.Readings `json:"readings"`
	// Memoized is set if the guest did not run. The calls are then only those that reach beyond the pass.
	Memoized bool             `json:"memoized,omitempty"`
	Calls    []Call           `json:"calls,omitempty"`
	Logs     []string         `json:"logs,omitempty"`
	Output   json.RawMessage  `json:"output,omitempty"`
	Verdict  v1alpha1.Verdict `json:"verdict"`
	// Stack has the frames of a panic, without their arguments.
	Stack []string `json:"stack,omitempty"`
}

func (p *Phase) String() string { return p.Plugin + "/" + p.Name }

// Call is one host call.
type Call struct {
	Import string `json:"import"`
	// Target is what the request is about, such as "ConfigMap default/hello".
	Target string `json:"target,omitempty"`
	// Request is left out if it is redacted, and Response if a replay works it out again.
	Request  json.RawMessage `json:"request,omitempty"`
	Response json.RawMessage `json:"response,omitempty"`
}

func (c Call) String() string { return strings.TrimSpace(c.Import + " " + c.Target) }

// isLocal reports whether a call's answer depends on nothing outside the pass.
func isLocal(name string) bool { return isPure(name) || hostcall.Lookup(name).Effect == hostcall.Local }

// isPure reports whether a call has no effect either.
func isPure(name string) bool { return hostcall.Lookup(name).Effect == hostcall.Computes }

var (
	urlOrigin    = regexp.MustCompile(`^(\w+://)(?:[^/?#]*@)?([^/?#]*)`)
	plainAddress = regexp.MustCompile(`^([\w.-]+|\[[\w:.]+\]):\d+$`)
)

// targetOf has only what is no secret: kinds, the names of objects, and origins.
func targetOf(name string, request []byte) string {
	parsed := gjson.ParseBytes(request)
	return strings.TrimSpace(kube.InCluster(targetIn(name, parsed), parsed.Get("cluster").Str))
}

func targetIn(name string, parsed gjson.Result) string {
	describe := func(kind, metadata gjson.Result) string {
		return strings.TrimSpace(kind.Str + " " + strings.Trim(metadata.Get("namespace").Str+"/"+metadata.Get("name").Str, "/"))
	}
	switch name {
	case abi.ImportHTTPFetch:
		origin := urlOrigin.FindStringSubmatch(parsed.Get("url").Str)
		if origin == nil {
			return ""
		}
		return strings.TrimSpace(parsed.Get("method").Str + " " + origin[1] + origin[2])
	case abi.ImportTCPOpen:
		return plainAddress.FindString(parsed.Get("address").Str) // a URL that is passed by mistake may hold a password
	case wire.ImportGet, wire.ImportWrite:
		return parsed.Get("method").Str + " " + parsed.Get("path").Str
	case wire.ImportRead:
		return describe(parsed.Get("informer.kind"), parsed)
	case abi.ImportKubeExec:
		return describe(gjson.Parse(`"Pod"`), parsed)
	case abi.ImportKubeCreate:
		return describe(parsed.Get("object.kind"), parsed.Get("object.metadata"))
	case abi.ImportKubeApply:
		var targets []string
		for _, object := range parsed.Get("objects").Array() {
			targets = append(targets, describe(object.Get("kind"), object.Get("metadata")))
		}
		return strings.Join(targets, ", ")
	}
	return describe(parsed.Get("kind"), parsed)
}

// anyFrame matches a function and its place, as Go prints them or as the TypeScript SDK does.
var anyFrame = regexp.MustCompile(`(?m)^(\S+?)(?:\([^()\n]*\))?\n\t(\S+:\d+)|^    at (\S+) \((\S+:\d+)\)$`)

// stackIn returns the frames of a crash in a phase's logs. Their arguments may be anything, secrets too.
func stackIn(logs []string) (frames []string) {
	for _, text := range logs {
		_, trace, isGo := strings.Cut(text, "\ngoroutine ")
		if !isGo && strings.HasPrefix(text, "panic: ") {
			_, trace, _ = strings.Cut(text, "\n")
		}
		if trace == "" {
			continue
		}
		frames = nil
		for _, frame := range anyFrame.FindAllStringSubmatch(trace, -1) {
			frames = append(frames, frame[1]+frame[3]+" "+frame[2]+frame[4])
		}
	}
	return frames
}
