package sdktest

import (
	"cmp"
	"encoding/json"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/internal/testwire"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Options configure a [Cluster]. None is required.
type Options struct {
	// Config, Grants and Limits are those fields of the Plugin's spec, as values that encode to JSON. With no grants the
	// plugin gets what it asks for.
	Config, Grants, Limits any
	// Plugins are the paths of .wasm files to run beside it, such as the provider that it extends.
	Plugins []string

	// Fetch and Exec answer the HTTP requests and the commands that the grants allow.
	Fetch func(abi.FetchRequest) (abi.FetchResult, error)
	Exec  func(abi.ExecRequest) (abi.ExecResult, error)
	// ConnectTo maps a host:port that the plugin dials to that of a server of the test's. Nothing else is dialled.
	ConnectTo map[string]string
}

// Cluster is an API server in memory, and a host that serves the registered plugin. It has the host's pipeline, grants,
// admission, children, pruning and deletion, and the schemas, defaults and CEL rules of CRDs. It has no other controller
// than the garbage collector, and no defaults or validation for the specs of built-in kinds.
//
// The phases run in the test's process, so coverage and debuggers work, and package variables outlive a pass, which on a
// host they do not. The rest is the program stagehost: the one that $STAGEHOST names, or else the one on the PATH.
//
// An object with no namespace is in "default". A Cluster is not safe for concurrent use.
type Cluster struct {
	t    testing.TB
	host *hostProcess
}

// Pass is how one ended.
type Pass struct {
	Object  abi.ObjectRef
	Outcome abi.Outcome
	Reason  string
	Message string
	// RequeueAfter is when the next would come with no change, or zero for never.
	RequeueAfter time.Duration
}

// NewCluster returns one that has the plugins' CRDs, and lasts until the test ends.
func NewCluster(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	start := testwire.Start{Version: testwire.Version, Plugins: options.Plugins, ConnectTo: options.ConnectTo}
	var err error
	start.Description, err = bridge.Describe()
	c.must(err)
	start.Spec, err = json.Marshal(map[string]any{"config": options.Config, "grants": options.Grants, "limits": options.Limits})
	c.must(err)
	c.host, err = startHost(t, options)
	c.must(err)
	c.must(c.host.ask(testwire.OpStart, start, nil))
	return c
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Apply is kubectl apply --server-side, and fails the test if an object is refused. Each is a value that encodes to JSON, or
// a string or bytes of YAML. A new object keeps the status that it is given.
func (c *Cluster) Apply(objects ...any) {
	c.t.Helper()
	for _, object := range objects {
		c.must(c.TryApply(object))
	}
}

// TryApply is [Cluster.Apply] for an object that may be refused.
func (c *Cluster) TryApply(object any) (err error) {
	var text []byte
	switch object := object.(type) {
	case string:
		text = []byte(object)
	case []byte:
		text = object
	default:
		text, err = json.Marshal(object)
	}
	if err != nil {
		return err
	}
	return c.host.ask(testwire.OpApply, text, nil)
}

// SetStatus merges fields into an object's status, as its controller would.
func (c *Cluster) SetStatus(ref abi.ObjectRef, status any) {
	c.t.Helper()
	patch, err := json.Marshal(map[string]any{"status": status})
	c.must(err)
	c.must(c.host.ask(testwire.OpSetStatus, abi.PatchRequest{ObjectRef: ref, Patch: patch}, nil))
}

// Delete is kubectl delete --wait=false, and fails the test if the object is not there or is refused.
func (c *Cluster) Delete(ref abi.ObjectRef) {
	c.t.Helper()
	c.must(c.TryDelete(ref))
}

// TryDelete is [Cluster.Delete] for a deletion that may be refused.
func (c *Cluster) TryDelete(ref abi.ObjectRef) error { return c.host.ask(testwire.OpDelete, ref, nil) }

// Get reports whether an object exists, and decodes it into a value unless that is nil.
func (c *Cluster) Get(ref abi.ObjectRef, into any) bool {
	c.t.Helper()
	var object json.RawMessage
	c.must(c.host.ask(testwire.OpGet, ref, &object))
	exists := string(object) != "null"
	if exists && into != nil {
		c.must(json.Unmarshal(object, into))
	}
	return exists
}

// List decodes the objects of a kind, in all namespaces and by name, into a pointer to a slice.
func (c *Cluster) List(apiVersion, kind string, into any) {
	c.t.Helper()
	c.must(c.host.ask(testwire.OpList, abi.ObjectRef{APIVersion: apiVersion, Kind: kind}, into))
}

// Settle gives every object passes until nothing changes, and returns the last pass of each, by kind and name. It waits
// for no requeue. It fails the test if a phase panics, or the objects never stop changing.
func (c *Cluster) Settle() (passes []Pass) {
	c.t.Helper()
	var ended []testwire.Pass
	c.must(c.host.ask(testwire.OpSettle, nil, &ended))
	for _, p := range ended {
		passes = append(passes, Pass{
			Object: p.Object, Outcome: cmp.Or(p.Outcome, abi.OutcomeContinue), Reason: p.Reason, Message: p.Message,
			RequeueAfter: time.Duration(p.RequeueAfterMillis) * time.Millisecond,
		})
	}
	return passes
}

// Metrics returns the plugins' own series, by names such as backups_total{plugin="postgres"}. The labels are sorted.
func (c *Cluster) Metrics() (series map[string]float64) {
	c.t.Helper()
	c.must(c.host.ask(testwire.OpMetrics, nil, &series))
	return series
}
