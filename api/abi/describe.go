package abi

// Description is the output of stagehost_describe.
type Description struct {
	ABI     int    `json:"abi"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// CRDs holds YAML or JSON texts, each with one or more CustomResourceDefinitions to install.
	CRDs        []string    `json:"crds,omitempty"`
	Provides    []Provides  `json:"provides,omitempty"`
	Extends     []Extends   `json:"extends,omitempty"`
	Permissions Permissions `json:"permissions,omitzero"`
}

// Provides declares a provider type.
type Provides struct {
	// APIVersion and Kind are empty for an entry that ProviderTypes bind to kinds at run time.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// Name lets several providers serve one kind. It qualifies the ProviderType, finalizer and children.
	Name string `json:"name,omitempty"`
	// Finalizer defaults to stagehost.dev/finalizer, or stagehost.dev/finalizer-NAME for a named entry.
	Finalizer string `json:"finalizer,omitempty"`
	// PreviousFinalizers count as Finalizer, and are replaced by it.
	PreviousFinalizers []string `json:"previousFinalizers,omitempty"`
	// OwnsStatus defaults to whether the plugin ships the kind's CRD, and to true for a bound entry.
	OwnsStatus *bool `json:"ownsStatus,omitempty"`
	// Selector limits the type to objects with these labels. An object that leaves it runs the delete stage.
	Selector Selector `json:"selector,omitempty"`
	// Fleet has the kind reconciled in every cluster of the host's fleet, and not in the host's own.
	Fleet  bool   `json:"fleet,omitempty"`
	Stages Stages `json:"stages"`
}

// Stage names one of the four parts of a pass, or one of the three questions that the API server asks.
type Stage string

// The stages.
const (
	StagePreflight Stage = "preflight"
	StageNormal    Stage = "normal"
	StageStatus    Stage = "status"
	StageDelete    Stage = "delete"

	StageMutate   Stage = "mutate"
	StageValidate Stage = "validate"
	StageConvert  Stage = "convert"
)

// Stages lists a provider's phases in the order in which they run.
type Stages map[Stage][]Phase

// Phase is a named step of a stage.
type Phase struct {
	Name    string   `json:"name"`
	Memoize *Memoize `json:"memoize,omitempty"`
	// Operations are those that a validate phase runs on. The default is CREATE and UPDATE.
	Operations Operations `json:"operations,omitempty"`
	// Optional leaves a mutate or validate phase out where the host cannot be reached, or the verb is not granted.
	Optional bool `json:"optional,omitempty"`
	// OnFailure is for a mutate or validate phase.
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
}

// Memoize lets the host skip a phase, and replay its effects, while its input and the answers to its calls stay the
// same. The phase must not depend on the clock, on randomness, or on what other phases leave in memory.
type Memoize struct {
	// Fields are the dotted paths of the object that the phase is given, besides its apiVersion, kind, name,
	// namespace and UID.
	Fields []string `json:"fields,omitempty"`
}

// Extends adds one phase to the type of another plugin.
type Extends struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	// Provider picks one of several providers of the kind by [Provides.Name]. Empty extends them all.
	Provider string `json:"provider,omitempty"`
	Stage    Stage  `json:"stage"`
	Name     string `json:"name"`
	// At most one of Before, After and Replace is set, to "phase" or "plugin/phase". With none the phase goes last.
	Before    string        `json:"before,omitempty"`
	After     string        `json:"after,omitempty"`
	Replace   string        `json:"replace,omitempty"`
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
	Memoize   *Memoize      `json:"memoize,omitempty"`
	// Operations and Optional are as in [Phase].
	Operations Operations `json:"operations,omitempty"`
	Optional   bool       `json:"optional,omitempty"`
}

// FailurePolicy says what becomes of a pass, or of a request, when a phase fails.
type FailurePolicy string

// The failure policies. The default is FailurePolicyFail.
const (
	FailurePolicyFail   FailurePolicy = "fail"
	FailurePolicyIgnore FailurePolicy = "ignore"
)

// Permissions is what a plugin asks to be allowed.
type Permissions struct {
	Kube  []KubeRule  `json:"kube,omitempty"`
	HTTP  []HTTPRule  `json:"http,omitempty"`
	State []StateRule `json:"state,omitempty"`
	TCP   []TCPRule   `json:"tcp,omitempty"`
}

// KubeRule allows verbs on resources. It holds only in the reconciled object's namespace unless it lists
// Namespaces or has ScopeCluster.
type KubeRule struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	ResourceNames []string `json:"resourceNames,omitempty"`
	// Verbs are get, list, apply, adopt, create, patch, delete, or *.
	Verbs      []string `json:"verbs"`
	Namespaces []string `json:"namespaces,omitempty"`
	Scope      string   `json:"scope,omitempty"`
	// Clusters are where the rule holds, in place of the reconciled object's cluster. Each is a name, in which * is any
	// text and {namespace} the object's namespace.
	Clusters []string `json:"clusters,omitempty"`
	// Optional lets the plugin load with as much of the rule as the administrator grants.
	Optional bool `json:"optional,omitempty"`
}

// ScopeCluster as [KubeRule.Scope] covers every namespace, and cluster-scoped objects.
const ScopeCluster = "cluster"

// HTTPRule allows http_fetch to reach an origin.
type HTTPRule struct {
	// Origin is scheme://host[:port], or [AnyOrigin]. A label of the host may be * or hold {namespace}.
	Origin   string `json:"origin"`
	Optional bool   `json:"optional,omitempty"`
}

// TCPRule allows tcp_open to reach an address.
type TCPRule struct {
	// Address is host:port, or [AnyOrigin]. A label of the host may be * or hold {namespace}.
	Address  string `json:"address"`
	Optional bool   `json:"optional,omitempty"`
}

// AnyOrigin as [HTTPRule.Origin] or [TCPRule.Address] covers every public address. A plugin that asks for it can also be
// granted private ones by name.
const AnyOrigin = "*"

// StateRule allows access to another plugin's state.
type StateRule struct {
	// Key is "plugin/key".
	Key      string `json:"key"`
	Write    bool   `json:"write,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}
