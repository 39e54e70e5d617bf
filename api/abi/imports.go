package abi

import (
	"encoding/json"
	"strings"
)

// The host's functions, in module extism:host/user. Each takes a JSON request and returns a [Response].
// The comments give the types of the request and the result, for abi.schema.json.
const (
	ImportRequeue      = "requeue"       // RequeueRequest -> any
	ImportKubeGet      = "kube_get"      // ObjectRef -> any
	ImportKubeList     = "kube_list"     // ListRequest -> ListResult
	ImportKubeApply    = "kube_apply"    // ApplyRequest -> ApplyResult
	ImportKubeChildren = "kube_children" // ChildrenRequest -> ListResult
	ImportKubeCreate   = "kube_create"   // CreateRequest -> any
	ImportKubePatch    = "kube_patch"    // PatchRequest -> any
	ImportKubeDelete   = "kube_delete"   // DeleteRequest -> DeleteResult
	ImportKubeDiscover = "kube_discover" // ObjectRef -> DiscoverResult
	ImportKubeClusters = "kube_clusters" // ClustersRequest -> ClustersResult
	ImportEvent        = "event"         // EventRequest -> any
	ImportStateGet     = "state_get"     // KeyRequest -> any
	ImportStateSet     = "state_set"     // KeyRequest -> any
	ImportCacheGet     = "cache_get"     // KeyRequest -> any
	ImportCacheSet     = "cache_set"     // KeyRequest -> any
	ImportHTTPFetch    = "http_fetch"    // FetchRequest -> FetchResult
	ImportYAMLDecode   = "yaml_decode"   // Bytes -> Documents
	ImportGzipDecode   = "gzip_decode"   // Bytes -> Bytes
	ImportGzipEncode   = "gzip_encode"   // Bytes -> Bytes
	ImportCELCheck     = "cel_check"     // CELRequest -> CELChecked
	ImportCELEval      = "cel_eval"      // CELRequest -> CELEvaluated
	ImportKubeExec     = "kube_exec"     // ExecRequest -> ExecResult
	ImportTCPOpen      = "tcp_open"      // TCPOpenRequest -> Connection
	ImportTCPWrite     = "tcp_write"     // TCPWriteRequest -> any
	ImportTCPRead      = "tcp_read"      // TCPReadRequest -> TCPReadResult
	ImportTCPClose     = "tcp_close"     // Connection -> any
	ImportMetric       = "metric"        // MetricRequest -> any
)

// Response is what every import returns: a result or an error.
type Response struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  *Error          `json:"error,omitempty"`
}

// Error is a failed import call.
type Error struct {
	// Reason is a Kubernetes status reason, ReasonNoKindMatch, ReasonNoSuchCluster or ReasonOverBudget.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Failures lists each object that kube_apply could not apply. The others were applied, unless [ApplyOptions.CheckFirst] held them back.
	Failures []ApplyFailure `json:"failures,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// The reasons that plugins commonly act on.
const (
	ReasonNotFound      = "NotFound"
	ReasonNoKindMatch   = "NoKindMatch"
	ReasonNoSuchCluster = "NoSuchCluster"
	ReasonOverBudget    = "OverBudget"
	ReasonAlreadyExists = "AlreadyExists"
	ReasonConflict      = "Conflict"
	ReasonForbidden     = "Forbidden"
	ReasonInvalid       = "Invalid"
	ReasonBadRequest    = "BadRequest"
)

// ApplyFailure is one object that kube_apply could not apply.
type ApplyFailure struct {
	// Index is the object's place in [ApplyRequest.Objects].
	Index int `json:"index"`
	ObjectRef
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ObjectRef names an object, and is the request of kube_get and kube_discover.
type ObjectRef struct {
	// Cluster defaults to the reconciled object's.
	Cluster    string `json:"cluster,omitempty"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Namespace defaults to the reconciled object's, for a namespaced kind.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// RequeueRequest is the request of requeue.
type RequeueRequest struct {
	// AfterMillis of 0 means at once, rate-limited.
	AfterMillis int64 `json:"afterMillis"`
}

// ListRequest is the request of kube_list.
type ListRequest struct {
	Cluster       string   `json:"cluster,omitempty"`
	APIVersion    string   `json:"apiVersion"`
	Kind          string   `json:"kind"`
	Namespace     string   `json:"namespace,omitempty"`
	AllNamespaces bool     `json:"allNamespaces,omitempty"`
	LabelSelector Selector `json:"labelSelector,omitempty"`
	Limit         int      `json:"limit,omitempty"`
	Continue      string   `json:"continue,omitempty"`
	// FieldSelector is as kubectl writes it, for any field: "spec.cluster=db,status.phase!=Failed". A path that leads
	// through a list has the value of each item.
	FieldSelector string `json:"fieldSelector,omitempty"`
}

// ListResult is the result of kube_list and kube_children.
type ListResult struct {
	Items    []json.RawMessage `json:"items"`
	Continue string            `json:"continue,omitempty"`
	// FieldSelector repeats that of the request. A host that leaves it out is too old to know it, and has listed everything.
	FieldSelector string `json:"fieldSelector,omitempty"`
}

// ApplyRequest is the request of kube_apply.
type ApplyRequest struct {
	Cluster string            `json:"cluster,omitempty"`
	Objects []json.RawMessage `json:"objects,omitempty"`
	// ObjectsFrom is a state key that holds the list, in place of Objects. The result then has no objects either.
	ObjectsFrom string `json:"objectsFrom,omitempty"`
	// NoResult leaves the objects out of the result. Others' changes to their status, labels and annotations then
	// cause no pass.
	NoResult bool `json:"noResult,omitempty"`
	ApplyOptions
}

// ApplyOptions hold for every object of an [ApplyRequest].
type ApplyOptions struct {
	// Adopt takes over an existing object that is nobody's child. It needs the adopt verb.
	Adopt bool `json:"adopt,omitempty"`
	// PreviousManagers are field managers whose fields an adoption takes over too.
	PreviousManagers []string `json:"previousManagers,omitempty"`
	// Retain means no owner reference, and never pruned or deleted. It defaults to true for CRDs and Namespaces.
	Retain *bool `json:"retain,omitempty"`
	// CreateOnly never updates the object, and returns what is stored. A later pass that reads the child by name
	// keeps it, with no need to apply it again.
	CreateOnly bool `json:"createOnly,omitempty"`
	// IgnoreFields are set at creation only. Each is a dotted path (spec.replicas) or a JSON pointer.
	IgnoreFields []string `json:"ignoreFields,omitempty"`
	// OwnerReference defaults to true wherever Kubernetes allows one.
	OwnerReference *bool `json:"ownerReference,omitempty"`
	// CheckFirst has the API server try all the writes before any is made, if one would change an existing object.
	// If any fails, none is made.
	CheckFirst bool `json:"checkFirst,omitempty"`
	// Recreate deletes and creates a child that cannot be changed in place, unless it is retained or holds
	// data. A StatefulSet's Pods and claims outlive it. It needs the delete verb.
	Recreate bool `json:"recreate,omitempty"`
	// DropUnknownFields leaves out the fields that the API server does not know, which an apply is refused for.
	DropUnknownFields bool `json:"dropUnknownFields,omitempty"`
	// Independent is for an apply in another cluster. If it fails, the children in that cluster are kept, and the
	// phase's others are pruned as if it had not.
	Independent bool `json:"independent,omitempty"`
	// KeepStoredFields is for a CustomResourceDefinition. If the new schema would drop a field that stored objects
	// hold, or leave them invalid, the host applies one that has room for them, and sets [AnnotationWouldLose].
	// It defaults to true for a change that came with a new version of the plugin, and otherwise to false.
	KeepStoredFields *bool `json:"keepStoredFields,omitempty"`
}

// AnnotationWouldLose is on a CRD that [ApplyOptions.KeepStoredFields] has kept wider than it was applied. Each of
// its lines says what the CRD as applied would do to one field.
const AnnotationWouldLose = "stagehost.dev/would-lose"

// ApplyResult is the result of kube_apply: the objects as stored, in the order of the request.
type ApplyResult struct {
	Objects []json.RawMessage `json:"objects"`
}

// ChildrenRequest is the request of kube_children.
type ChildrenRequest struct {
	Cluster string `json:"cluster,omitempty"`
}

// CreateRequest is the request of kube_create.
type CreateRequest struct {
	Cluster string          `json:"cluster,omitempty"`
	Object  json.RawMessage `json:"object"`
}

// PatchRequest is the request of kube_patch.
type PatchRequest struct {
	ObjectRef
	Subresource string `json:"subresource,omitempty"`
	// Type defaults to PatchMerge.
	Type  PatchType       `json:"type,omitempty"`
	Patch json.RawMessage `json:"patch"`
}

// PatchType is the format of a patch.
type PatchType string

// The patch formats: RFC 7386 and RFC 6902.
const (
	PatchMerge PatchType = "merge"
	PatchJSON  PatchType = "json"
)

// DeleteRequest is the request of kube_delete.
type DeleteRequest struct {
	ObjectRef
	// UID, if set, deletes only the object that has it.
	UID string `json:"uid,omitempty"`
	// Propagation defaults to PropagationBackground.
	Propagation Propagation `json:"propagation,omitempty"`
}

// Propagation is what becomes of the objects that a deleted one owns.
type Propagation string

// The propagations, which mean what they do to kubectl delete --cascade.
const (
	PropagationBackground Propagation = "background"
	PropagationForeground Propagation = "foreground"
	PropagationOrphan     Propagation = "orphan"
)

// DeleteResult is the result of kube_delete.
type DeleteResult struct {
	// Gone is false while finalizers or a grace period hold the object.
	Gone bool `json:"gone"`
}

// DiscoverResult is the result of kube_discover.
type DiscoverResult struct {
	Resource   string `json:"resource"`
	Namespaced bool   `json:"namespaced"`
}

// ClustersRequest is the request of kube_clusters.
type ClustersRequest struct {
	LabelSelector Selector `json:"labelSelector,omitempty"`
}

// ClustersResult is the result of kube_clusters: those that the plugin is granted, by name.
type ClustersResult struct {
	Items []Cluster `json:"items"`
}

// Cluster is one of the host's fleet.
type Cluster struct {
	// Name is what a request's cluster takes.
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Connected is false while calls to it would fail.
	Connected bool `json:"connected"`
	Deleting  bool `json:"deleting,omitempty"`
	// Reason and Message say why it is not connected, or why it is with an earlier kubeconfig.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// EventRequest is the request of event.
type EventRequest struct {
	// Type is Normal, the default, or Warning.
	Type    string `json:"type,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// KeyRequest is the request of state_get, state_set, cache_get and cache_set.
type KeyRequest struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
	// TTLMillis is for cache_set. Zero keeps the value until there is no room for it.
	TTLMillis int64 `json:"ttlMillis,omitempty"`
}

// FetchRequest is the request of http_fetch.
type FetchRequest struct {
	// Method defaults to GET.
	Method  string              `json:"method,omitempty"`
	URL     string              `json:"url"`
	Headers map[string][]string `json:"headers,omitempty"`
	Body    []byte              `json:"body,omitempty"`
	// NoRedirects returns a redirect, which the host otherwise follows.
	NoRedirects bool `json:"noRedirects,omitempty"`
	// TimeoutMillis can shorten the plugin's limit.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`
}

// FetchResult is the result of http_fetch, whatever the status code.
type FetchResult struct {
	Status  int                 `json:"status"`
	Headers map[string][]string `json:"headers"`
	Body    []byte              `json:"body"`
}

// Header returns the first value of a header, whatever the case of its name, or "".
func (r FetchResult) Header(name string) string {
	for key, values := range r.Headers {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// Bytes is the request of yaml_decode, and the request and result of gzip_decode and gzip_encode.
type Bytes struct {
	Data []byte `json:"data"`
}

// Documents is the result of yaml_decode.
type Documents struct {
	Documents []json.RawMessage `json:"documents"`
}
