package v1alpha1

// Grants is what a plugin may do. A plugin gets only what it both asks for and is granted.
type Grants struct {
	// Kube are the requests that the plugin may make of the API server.
	// +optional
	// +listType=atomic
	Kube []KubeGrant `json:"kube,omitempty"`
	// HTTP are the origins that the plugin may send requests to.
	// +optional
	// +listType=atomic
	HTTP []HTTPGrant `json:"http,omitempty"`
	// TCP are the addresses that the plugin may connect to.
	// +optional
	// +listType=atomic
	TCP []TCPGrant `json:"tcp,omitempty"`
	// State are the keys of other plugins' state that the plugin may use.
	// +optional
	// +listType=atomic
	State []StateGrant `json:"state,omitempty"`
	// Kinds are the kinds that the plugin may take part in reconciling. If this is left out, a file in the plugin
	// directory gets the kinds that it asks for, and a module with a source gets none.
	// +optional
	// +listType=atomic
	Kinds []KindGrant `json:"kinds,omitzero"`
}

// KubeGrant allows verbs on resources, by default only in the reconciled object's namespace.
type KubeGrant struct {
	// APIGroups are as in an RBAC rule. The core group is "".
	// +kubebuilder:validation:MinItems=1
	APIGroups []string `json:"apiGroups"`
	// Resources are plural names, as in an RBAC rule.
	// +kubebuilder:validation:MinItems=1
	Resources []string `json:"resources"`
	// ResourceNames narrow the grant to objects with these names.
	// +optional
	ResourceNames []string `json:"resourceNames,omitempty"`
	// Verbs are get, list, apply, adopt, create, patch, delete or *. An imported operator also has update and deletecollection.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Enum=get;list;apply;adopt;create;patch;delete;update;deletecollection;"*"
	Verbs []string `json:"verbs"`
	// Namespaces are where the grant holds, in place of the reconciled object's namespace.
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`
	// Scope "cluster" covers every namespace, and cluster-scoped objects.
	// +optional
	// +kubebuilder:validation:Enum=cluster;namespace
	Scope string `json:"scope,omitempty"`
	// Clusters are where the grant holds, in place of the reconciled object's cluster. Each is a name, in which * is
	// any text and {namespace} the object's namespace.
	// +optional
	Clusters []string `json:"clusters,omitempty"`
	// Optional marks, in status.requested, what the plugin can load without. A grant ignores it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// HTTPGrant allows http_fetch to reach an origin.
type HTTPGrant struct {
	// Origin is scheme://host[:port], or * for every origin with a public address. A label of the host may be * or hold {namespace}.
	// +kubebuilder:validation:Pattern=`^(\*|https?://[^/?#@]+/?)$`
	Origin string `json:"origin"`
	// Optional marks, in status.requested, what the plugin can load without. A grant ignores it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// TCPGrant allows tcp_open to reach an address.
type TCPGrant struct {
	// Address is host:port, or * for every public address. A label of the host may be * or hold {namespace}.
	// +kubebuilder:validation:Pattern=`^(\*|[^/?#@]+:[0-9]{1,5})$`
	Address string `json:"address"`
	// Optional marks, in status.requested, what the plugin can load without. A grant ignores it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// StateGrant allows access to another plugin's state. Writing to it borrows that plugin's rights.
type StateGrant struct {
	// Key is "plugin/key".
	// +kubebuilder:validation:Pattern=`^[^/]+/.+$`
	Key string `json:"key"`
	// Write lets the plugin set the key as well as read it.
	// +optional
	Write bool `json:"write,omitempty"`
	// Optional marks, in status.requested, what the plugin can load without. A grant ignores it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// KindGrant allows a plugin a part in reconciling a kind.
type KindGrant struct {
	// Group is an API group, or *.
	Group string `json:"group"`
	// Kind is a kind, or *.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// Verbs: provide the kind, extend its pipeline, replace one of its phases, be bound to it, install its CRD,
	// provide it in every cluster of the fleet, and mutate, validate or convert its objects for the API server.
	// An imported operator needs operate too, which gives its kube verbs the meaning that they have in RBAC.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Enum=provide;extend;replace;bind;install;fleet;mutate;validate;convert;operate;"*"
	Verbs []string `json:"verbs"`
	// KubeSystem has mutate and validate hold in namespace kube-system too.
	// +optional
	KubeSystem bool `json:"kubeSystem,omitempty"`
	// Optional marks, in status.requested, what the plugin can load without. A grant ignores it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}
