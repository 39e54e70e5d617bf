package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Plugin is one wasm module, under the name that it gives itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=stagehost
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.serving.version`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="File",type=string,JSONPath=`.status.file`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.status.serving.source`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type Plugin struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec PluginSpec `json:"spec"`
	// +optional
	Status PluginStatus `json:"status,omitzero"`
}

// PluginSpec is what an administrator decides about a plugin.
//
// +kubebuilder:validation:XValidation:rule="has(self.source) || !has(self.verification)",message="verification needs a source; a file in the plugin directory is not verified"
type PluginSpec struct {
	// Source is where the module is pulled from. Without it, the module is a file in the plugin directory.
	// +optional
	Source *Source `json:"source,omitempty"`
	// +optional
	Verification *Verification `json:"verification,omitempty"`
	// ServiceAccount is whom the plugin acts as in the host's cluster, within its grants. Without it that is the host.
	// +optional
	ServiceAccount ServiceAccountReference `json:"serviceAccount,omitzero"`
	// Config is given to every phase. A change reloads the plugin like a new version.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Config *runtime.RawExtension `json:"config,omitempty"`
	// Grants is what the plugin may do. Without it, a file in the plugin directory gets what it asks for, and a
	// module with a source gets nothing.
	// +optional
	Grants *Grants `json:"grants,omitempty"`
	// +optional
	Limits Limits `json:"limits,omitzero"`
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`
	// +optional
	HTTP HTTPSettings `json:"http,omitzero"`
}

// Limits bound what a plugin may use. Each has a finite default.
type Limits struct {
	// ModuleSize bounds the wasm file. The default is 64Mi.
	// +optional
	ModuleSize *resource.Quantity `json:"moduleSize,omitempty"`
	// Memory bounds the linear memory, tables and host buffers of one pass. The default is 128Mi.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// Stack bounds the call stack, as estimated from the functions on it. The default is 32Mi.
	// +optional
	Stack *resource.Quantity `json:"stack,omitempty"`
	// Timeout bounds the time that one phase runs, not counting time spent in host calls. The default is 10s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) > duration('0s')",message="must be a positive duration such as 30s"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Output bounds the output of one phase. The default is 1Mi.
	// +optional
	Output *resource.Quantity `json:"output,omitempty"`
	// State bounds the state that the plugin sets in one pass. The default is 16Mi.
	// +optional
	State *resource.Quantity `json:"state,omitempty"`
	// Cache bounds what the plugin keeps with cache_set and in memoized phases, over all namespaces. The default is 32Mi.
	// +optional
	Cache *resource.Quantity `json:"cache,omitempty"`
	// Codec bounds the bytes that go into and come out of the YAML and gzip imports in one pass. The default is 32Mi.
	// +optional
	Codec *resource.Quantity `json:"codec,omitempty"`
	// CELCost bounds the work of the CEL imports in one pass. The default is 10000000.
	// +optional
	// +kubebuilder:validation:Minimum=1
	CELCost *int32 `json:"celCost,omitempty"`
	// Logs bounds the log output of one pass. The default is 256Ki.
	// +optional
	Logs *resource.Quantity `json:"logs,omitempty"`
	// Events bounds the Events of one pass. The default is 20.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Events *int32 `json:"events,omitempty"`
	// HostCalls bounds the host calls of one pass. Each object of a kube_apply counts as one. The default is 10000.
	// +optional
	// +kubebuilder:validation:Minimum=1
	HostCalls *int32 `json:"hostCalls,omitempty"`
	// Watches bounds the watches that the plugin's reads and applies need in one pass. The default is 50.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Watches *int32 `json:"watches,omitempty"`
	// HTTPBody bounds the body of an http_fetch request or response. The default is 16Mi.
	// +optional
	HTTPBody *resource.Quantity `json:"httpBody,omitempty"`
	// HTTPTimeout bounds one http_fetch, redirects included. The default is 30s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) > duration('0s')",message="must be a positive duration such as 30s"
	HTTPTimeout *metav1.Duration `json:"httpTimeout,omitempty"`
	// TCPConnections bounds the connections that are open at once in one pass. The default is 16.
	// +optional
	// +kubebuilder:validation:Minimum=1
	TCPConnections *int32 `json:"tcpConnections,omitempty"`
	// TCPBytes bounds the bytes that the connections of one pass send and receive. The default is 32Mi.
	// +optional
	TCPBytes *resource.Quantity `json:"tcpBytes,omitempty"`
	// TCPTimeout bounds the time that one pass waits for its connections. The default is 30s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) > duration('0s')",message="must be a positive duration such as 30s"
	TCPTimeout *metav1.Duration `json:"tcpTimeout,omitempty"`
	// ExecOutput bounds the output of one kube_exec. The default is 1Mi.
	// +optional
	ExecOutput *resource.Quantity `json:"execOutput,omitempty"`
	// ExecTimeout bounds one kube_exec. The default is 30s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) > duration('0s')",message="must be a positive duration such as 30s"
	ExecTimeout *metav1.Duration `json:"execTimeout,omitempty"`
	// MetricSeries bounds the plugin's own Prometheus series, over all objects. The default is 10000.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MetricSeries *int32 `json:"metricSeries,omitempty"`
}

// Rollout says how a new version replaces the last good one.
type Rollout struct {
	// Selector gives a new version only to the objects it picks. Remove it to give that version to all.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Probation is the least time for which a new version is watched, with its pruning held. The default is 10s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration such as 30s"
	Probation *metav1.Duration `json:"probation,omitempty"`
	// MaxPrunePercent is how much smaller a new version may make the number of children with no approval, if it deletes
	// 10 or more. The default is 50, and 100 turns the check off.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MaxPrunePercent *int32 `json:"maxPrunePercent,omitempty"`
	// Approved lets the version with this digest do what status.awaitingApproval lists. Set it to status.wanted.digest,
	// or run stagehost approve. It counts for one rollout.
	// +optional
	// +kubebuilder:validation:Pattern=`^(sha256:[0-9a-f]{64})?$`
	Approved string `json:"approved,omitempty"`
}

// HTTPSettings configure the client behind http_fetch.
type HTTPSettings struct {
	// Proxy is the URL of a proxy. It defaults to the host's HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	// +optional
	// +kubebuilder:validation:Pattern=`^(https?|socks5)://.+`
	Proxy string `json:"proxy,omitempty"`
	// CABundle holds PEM certificates to trust besides the system's.
	// +optional
	CABundle string `json:"caBundle,omitempty"`
	// ClientCertificate names a Secret with tls.crt and tls.key. The plugin cannot read it through this.
	// +optional
	ClientCertificate SecretReference `json:"clientCertificate,omitzero"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// Namespace is the namespace of the Secret.
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
	// Name is the name of the Secret.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// PluginStatus is what the host knows of a plugin.
type PluginStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// File is the name of the module in the plugin directory.
	// +optional
	File string `json:"file,omitempty"`
	// Wanted is the version that the file or source, and the spec, ask for.
	// +optional
	Wanted *Revision `json:"wanted,omitempty"`
	// Serving is the newest version that objects get.
	// +optional
	Serving *Revision `json:"serving,omitempty"`
	// LastGood is the newest version that has proved itself, and what the host falls back to. During a canary it serves the objects that are not picked.
	// +optional
	LastGood *Revision `json:"lastGood,omitempty"`
	// RolledBack is set from an automatic rollback until another version is wanted.
	// +optional
	RolledBack *Rollback `json:"rolledBack,omitempty"`
	// AwaitingApproval lists what the serving version would delete or drop, and may not until spec.rollout.approved is set.
	// +optional
	// +listType=atomic
	AwaitingApproval []string `json:"awaitingApproval,omitempty"`
	// UsedApprovals are the last values of spec.rollout.approved that have had their effect. To give one again, remove
	// that field first.
	// +optional
	// +listType=atomic
	UsedApprovals []string `json:"usedApprovals,omitempty"`
	// Requested is what the wanted version asks for, in the form of spec.grants.
	// +optional
	Requested *Grants `json:"requested,omitempty"`
	// RequestCrash is a crash of a version on probation on a request of the API server's. Any replica may set it, and
	// the leader then rolls that version back.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	RequestCrash *Rollback `json:"requestCrash,omitempty"`
	// Migrations are the CRDs whose objects are being rewritten in a new storage version.
	// +optional
	// +listType=atomic
	Migrations []Migration `json:"migrations,omitempty"`
	// Shards holds what each shard says of the plugin. The rest of the status then follows from these.
	// +optional
	// +listType=map
	// +listMapKey=name
	Shards []ShardStatus `json:"shards,omitempty"`
	// Conditions are Ready and, for a plugin with a source, Pulled.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Migration is how far the objects of a CRD have been rewritten.
type Migration struct {
	CRD string `json:"crd"`
	// To is the storage version.
	To string `json:"to"`
	// Migrated counts the objects that are done, of Total.
	Migrated int32 `json:"migrated"`
	Total    int32 `json:"total"`
	// Problem is what holds the migration up.
	// +optional
	Problem string `json:"problem,omitempty"`
}

// ShardStatus is how a plugin stands in one shard. Its versions have the form of those in the status itself.
type ShardStatus struct {
	Name string `json:"name"`
	// Lease is the shard's, as namespace/name. The entry is dropped once that is gone or long expired.
	// +optional
	Lease string `json:"lease,omitempty"`
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Wanted *Revision `json:"wanted,omitempty"`
	// WantedSince is when the shard came to want that module. It is unset if it joined the others with it.
	// +optional
	WantedSince metav1.MicroTime `json:"wantedSince,omitzero"`
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Serving *Revision `json:"serving,omitempty"`
	// Tried is set once the serving version has been through its probation in this shard.
	// +optional
	Tried bool `json:"tried,omitempty"`
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	LastGood *Revision `json:"lastGood,omitempty"`
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	RolledBack *Rollback `json:"rolledBack,omitempty"`
	// +optional
	// +listType=atomic
	AwaitingApproval []string `json:"awaitingApproval,omitempty"`
	// +optional
	// +listType=atomic
	UsedApprovals []string `json:"usedApprovals,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Revision is a module with the settings that it runs under.
type Revision struct {
	// Digest is the SHA-256 of the module.
	// +optional
	Digest string `json:"digest,omitempty"`
	// Source is where it was pulled from: an OCI reference with the manifest's digest, or a URL with # and the module's.
	// +optional
	Source string `json:"source,omitempty"`
	// Version is what the module calls itself.
	// +optional
	Version string `json:"version,omitempty"`
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Config *runtime.RawExtension `json:"config,omitempty"`
	// +optional
	Limits Limits `json:"limits,omitzero"`
}

// Rollback records a version that the host took out of service.
type Rollback struct {
	Revision `json:",inline"`
	// Cause names an object that the version crashed on, and how.
	Cause string `json:"cause"`
}

// PluginList is a list of Plugins.
//
// +kubebuilder:object:root=true
type PluginList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Plugin `json:"items"`
}
