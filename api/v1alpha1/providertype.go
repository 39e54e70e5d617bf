package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ProviderType is a kind that the host reconciles. It is named <plural>.<group>, or <provider>.<plural>.<group>
// for a provides entry that has a name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=stagehost
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.status.kind`
// +kubebuilder:printcolumn:name="Plugin",type=string,JSONPath=`.status.plugin`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="(has(self.spec) && has(self.spec.binding)) == (has(oldSelf.spec) && has(oldSelf.spec.binding))",message="spec.binding cannot be added or removed"
type ProviderType struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ProviderTypeSpec `json:"spec"`
	// +optional
	Status ProviderTypeStatus `json:"status,omitzero"`
}

// ProviderTypeSpec is what an administrator decides about a type.
type ProviderTypeSpec struct {
	// Workers is how many objects are reconciled at once. It defaults to the host's --workers.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	Workers int32 `json:"workers,omitempty"`
	// DisabledPhases do not run, and keep their children. Each is "phase" or "plugin/phase".
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:MinLength=1
	DisabledPhases []string `json:"disabledPhases,omitempty"`
	// Binding serves a kind with a provides entry that names no kind.
	// +optional
	Binding *Binding `json:"binding,omitempty"`
}

// Binding joins a kindless provides entry to a kind. It lasts until no object holds its finalizer.
//
// +kubebuilder:validation:XValidation:rule="self.plugin == oldSelf.plugin && self.provider == oldSelf.provider && self.kind == oldSelf.kind && self.apiVersion == oldSelf.apiVersion",message="only config may change"
type Binding struct {
	// Plugin is the name of the plugin that provides the kind.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Plugin string `json:"plugin"`
	// Provider is the name of the provides entry.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Provider string `json:"provider"`
	// APIVersion is the group and version of the bound kind.
	// +kubebuilder:validation:Pattern=`^([a-z0-9.-]+/)?[a-z0-9]+$`
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is the bound kind.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Config is merged over the plugin's config for this type's phases.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Config *runtime.RawExtension `json:"config,omitempty"`
}

// ProviderTypeStatus is the host's record of a type. Members, Plugins and ChildKinds outlive the plugins they came from.
type ProviderTypeStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// APIVersion is the group and version in which objects are reconciled.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the kind of the objects.
	// +optional
	Kind string `json:"kind,omitempty"`
	// Plugin provides the type.
	// +optional
	Plugin string `json:"plugin,omitempty"`
	// Provider is the name of the provides entry, if it has one.
	// +optional
	Provider string `json:"provider,omitempty"`
	// Finalizers are the type's finalizer, then those that count as it.
	// +optional
	// +listType=atomic
	Finalizers []string `json:"finalizers,omitempty"`
	// Pipeline lists the phases in the order in which they run.
	// +optional
	// +listType=atomic
	Pipeline []PipelinePhase `json:"pipeline,omitempty"`
	// Members are the phases that extensions add. One is stored before it first runs, and stays until its
	// plugin drops it or the Plugin is deleted.
	// +optional
	// +listType=atomic
	Members []Member `json:"members,omitempty"`
	// Plugins are all that have had a part in the type, and so may have children under it.
	// +optional
	// +listType=map
	// +listMapKey=name
	Plugins []PluginRecord `json:"plugins,omitempty"`
	// ChildKinds says where to look for children. An entry is stored before the first child that it covers.
	// +optional
	// +listType=atomic
	ChildKinds []ChildKind `json:"childKinds,omitempty"`
	// ConditionOwners says which conditions extensions have set, so that they go when the extension does.
	// +optional
	// +listType=atomic
	ConditionOwners []ConditionOwner `json:"conditionOwners,omitempty"`
	// Conditions say whether the type is served, and if not, why.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// PipelinePhase is one step of a resolved pipeline.
type PipelinePhase struct {
	Stage  string `json:"stage"`
	Plugin string `json:"plugin"`
	Name   string `json:"name"`
	// Replaces is the "plugin/phase" that this one runs in place of.
	// +optional
	Replaces string `json:"replaces,omitempty"`
	// +optional
	Disabled bool `json:"disabled,omitempty"`
	// Unavailable is set while the phase's plugin is not loaded.
	// +optional
	Unavailable bool `json:"unavailable,omitempty"`
	// LeftOut says why a mutate or validate phase is not called, if it is not.
	// +optional
	LeftOut string `json:"leftOut,omitempty"`
}

// Member is an extension's phase, as the plugin declared it.
type Member struct {
	Plugin string `json:"plugin"`
	Stage  string `json:"stage"`
	Name   string `json:"name"`
	// +optional
	Before string `json:"before,omitempty"`
	// +optional
	After string `json:"after,omitempty"`
	// +optional
	Replace string `json:"replace,omitempty"`
	// +optional
	OnFailure string `json:"onFailure,omitempty"`
	// Operations are those of a validate phase that names them, such as CREATE,DELETE.
	// +optional
	Operations string `json:"operations,omitempty"`
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// PluginRecord is what a type remembers of a plugin, for when its Plugin is gone.
type PluginRecord struct {
	Name string `json:"name"`
	// Restricted is set if its Plugin gave it fewer rights than a file in the plugin directory has by default.
	// +optional
	Restricted bool `json:"restricted,omitempty"`
	// Deleted is set once its Plugin and its file are both gone. Only then are its children pruned.
	// +optional
	Deleted bool `json:"deleted,omitempty"`
}

// ConditionOwner is a type of condition, and a plugin that has set it on an object.
type ConditionOwner struct {
	Type   string `json:"type"`
	Plugin string `json:"plugin"`
}

// ChildKind is a kind that a type has applied, and where.
type ChildKind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Namespace is a namespace, * for the whole cluster, or empty for the parent's own.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is set where the grant covers one name only.
	// +optional
	Name string `json:"name,omitempty"`
	// Fleet is set if it was applied in other clusters than the parent's.
	// +optional
	Fleet bool `json:"fleet,omitempty"`
	// ServiceAccount is the one that it was applied as, if any, as namespace/name.
	// +optional
	ServiceAccount string `json:"serviceAccount,omitempty"`
}

// ProviderTypeList is a list of ProviderTypes.
//
// +kubebuilder:object:root=true
type ProviderTypeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProviderType `json:"items"`
}
