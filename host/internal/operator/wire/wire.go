// Package wire is what the host and an imported operator say to each other, beyond package abi. stagehost import copies it
// into each build, so it uses only the standard library.
//
// A module that was imported once must keep loading, so a field may be added here, and never changed.
package wire

import (
	"encoding/json"
	"strings"
)

// Format is the value of [Operator.Format].
const Format = 1

// The imports, with their requests and results.
const (
	ImportRead    = "operator_read"    // Read -> ReadResult
	ImportGet     = "operator_get"     // Request -> Response, for a request that stores nothing
	ImportWrite   = "operator_write"   // Request -> Response
	ImportEvent   = "operator_event"   // Event
	ImportMetrics = "operator_metrics" // Metrics
)

// The phases. Only the first is in a pipeline. The others get their request in place of a config.
const (
	PhaseReconcile = "reconcile" // -> Output
	PhaseRoute     = "route"     // Route -> Output
	// PhaseTend fills the indexes, and reads the metrics that are worked out for each scrape.
	PhaseTend = "tend" // -> Output
)

// ReasonFailed is that of a reconcile which has returned an error.
const ReasonFailed = "ReconcileFailed"

// Operator is the field "operator" of a description.
type Operator struct {
	Format      int          `json:"format"`
	KeepsMemory bool         `json:"keepsMemory,omitempty"`
	Controllers []Controller `json:"controllers,omitempty"`
	// NeedsTending is set if PhaseTend has work to do more than once.
	NeedsTending bool      `json:"needsTending,omitempty"`
	Findings     []Finding `json:"findings,omitempty"`
	// Accepted are the types of finding that the plugin may run with.
	Accepted []FindingType `json:"accepted,omitempty"`
}

// Controller is one of the operator's.
type Controller struct {
	Name string `json:"name"`
	// APIVersion, Kind and Provider are those of its provides entry.
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Provider   string   `json:"provider,omitempty"`
	Workers    int      `json:"workers"`
	Sources    []Source `json:"sources"`
	// BackoffMillis has the delay after each failure in a row. The last one repeats.
	BackoffMillis []int64 `json:"backoffMillis"`
}

// Informer is a watch as the operator's cache would make it.
type Informer struct {
	APIVersion   string `json:"apiVersion"`
	Kind         string `json:"kind"`
	Namespace    string `json:"namespace,omitempty"`
	Labels       string `json:"labels,omitempty"`
	Fields       string `json:"fields,omitempty"`
	MetadataOnly bool   `json:"metadataOnly,omitempty"`
}

// Source is all that a controller does with one informer's events.
type Source struct {
	Informer     Informer `json:"informer"`
	ResyncMillis int64    `json:"resyncMillis,omitempty"`
	// NeedsGuest is set if there is a map function, or a predicate that the host does not know. Otherwise the rest says it all.
	NeedsGuest bool    `json:"needsGuest,omitempty"`
	Self       bool    `json:"self,omitempty"`
	Owners     []Owner `json:"owners,omitempty"`
	// OnlyNewGenerations stands for GenerationChangedPredicate.
	OnlyNewGenerations bool `json:"onlyNewGenerations,omitempty"`
}

// Owner picks owner references, as Owns does.
type Owner struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Namespaced is left to the host for the controller's own kind.
	Namespaced     bool `json:"namespaced,omitempty"`
	OnlyController bool `json:"onlyController,omitempty"`
}

// Route asks which keys some events lead to.
type Route struct {
	Changes []Change `json:"changes"`
}

// Change is one event. A create has no Old, and a delete no New.
type Change struct {
	Informer Informer        `json:"informer"`
	Old      json.RawMessage `json:"old,omitempty"`
	New      json.RawMessage `json:"new,omitempty"`
	Initial  bool            `json:"initial,omitempty"`
}

// Output is what a phase gives besides the fields of an abi.RunOutput.
type Output struct {
	Enqueue []Item `json:"enqueue,omitempty"`
	// Routed is how many of the changes there was time for.
	Routed int `json:"routed,omitempty"`
	// More is set if PhaseTend ran out of time.
	More bool `json:"more,omitempty"`
}

// Key names an object, which need not exist.
type Key struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Item is a key for the controller's queue.
type Item struct {
	Key
	AfterMillis int64 `json:"afterMillis,omitempty"`
	RateLimited bool  `json:"rateLimited,omitempty"`
	LowPriority bool  `json:"lowPriority,omitempty"`
}

// Read is a get from an informer, or with no name a list.
type Read struct {
	Informer Informer `json:"informer"`
	Key
	Labels string `json:"labels,omitempty"`
	// Index and Value narrow a list. Indexed answers the Unindexed of an earlier result.
	Index   string    `json:"index,omitempty"`
	Value   string    `json:"value,omitempty"`
	Indexed []Indexed `json:"indexed,omitempty"`
	// OnlyIndex leaves Items out of the result.
	OnlyIndex bool `json:"onlyIndex,omitempty"`
}

// Indexed is what an index function gives for one version of an object.
type Indexed struct {
	Key
	ResourceVersion string   `json:"resourceVersion"`
	Values          []string `json:"values,omitempty"`
}

// ReadResult has the objects as the API server sent them.
type ReadResult struct {
	Items []json.RawMessage `json:"items"`
	// Unindexed have changed since they were indexed, and are not among Items. With More there are others, and no Items.
	Unindexed []json.RawMessage `json:"unindexed,omitempty"`
	More      bool              `json:"more,omitempty"`
}

// Request is one to the API server.
type Request struct {
	Method       string `json:"method"`
	Path         string `json:"path"`
	Query        string `json:"query,omitempty"`
	Accept       string `json:"accept,omitempty"`
	ContentType  string `json:"contentType,omitempty"`
	FieldManager string `json:"fieldManager,omitempty"`
	// Body is JSON. Text is for one that may not be, as in an apply.
	Body json.RawMessage `json:"body,omitempty"`
	Text string          `json:"text,omitempty"`
}

// Response is the API server's, also if that is an error.
type Response struct {
	Status int             `json:"status"`
	Body   json.RawMessage `json:"body"`
}

// Event is a Kubernetes Event.
type Event struct {
	// Group is that of the API which the operator would send it through.
	Group     string `json:"group,omitempty"`
	Component string `json:"component"`
	// Regarding and Related are ObjectReferences.
	Regarding   json.RawMessage   `json:"regarding"`
	Related     json.RawMessage   `json:"related,omitempty"`
	Type        string            `json:"type"`
	Reason      string            `json:"reason"`
	Action      string            `json:"action,omitempty"`
	Message     string            `json:"message"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Metrics is what has become of the operator's own. The deletions come first.
type Metrics struct {
	// Deleted match the series that have their labels, and maybe others.
	Deleted []Sample `json:"deleted,omitempty"`
	Samples []Sample `json:"samples,omitempty"`
}

// Sample changes one series.
type Sample struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Type is counter, gauge, histogram or summary.
	Type string     `json:"type,omitempty"`
	Mode SampleMode `json:"mode,omitempty"`
	// Value is the sum of a histogram or a summary.
	Value   float64  `json:"value,omitempty"`
	Count   uint64   `json:"count,omitempty"`
	Buckets []Bucket `json:"buckets,omitempty"`
}

// SampleMode says what a sample does to its series.
type SampleMode string

// The modes.
const (
	SampleAdd SampleMode = "add"
	SampleSet SampleMode = "set"
	// SampleStart is what a counter had at start-up. It leaves alone a series that exists.
	SampleStart SampleMode = "start"
)

// Bucket counts the observations up to a bound.
type Bucket struct {
	Bound float64 `json:"bound"`
	Count uint64  `json:"count"`
}

// IsReview reports whether a path is that of a question, such as a SubjectAccessReview, which is a POST that stores nothing.
func IsReview(path string) bool {
	return strings.HasPrefix(path, "/apis/authorization.k8s.io/") || strings.HasPrefix(path, "/apis/authentication.k8s.io/")
}
