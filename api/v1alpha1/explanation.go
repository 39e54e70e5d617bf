package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Explanation asks the running host about the last pass of an object. The host answers once, in the status, and
// deletes an Explanation that is left for a minute. stagehost explain creates and reads one.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
type Explanation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ExplanationSpec `json:"spec"`
	// +optional
	Status ExplanationStatus `json:"status,omitzero"`
}

// ExplanationSpec names the object.
type ExplanationSpec struct {
	// Cluster is one of the fleet, or empty for the host's own.
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Group is the API group of the object.
	// +optional
	Group string `json:"group,omitempty"`
	// Kind is the kind of the object.
	Kind string `json:"kind"`
	// Namespace is the namespace of the object, if it has one.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the name of the object.
	Name string `json:"name"`
}

// ExplanationStatus is the host's answer.
type ExplanationStatus struct {
	// Answered is set with the rest.
	// +optional
	Answered bool `json:"answered,omitempty"`
	// Passes has the last pass under each provider of the kind. It is empty if there has been none since the host
	// started.
	// +optional
	// +listType=atomic
	Passes []PassReport `json:"passes,omitempty"`
}

// PassReport is how one pass of an object went.
type PassReport struct {
	// Type is the name of the ProviderType.
	Type string `json:"type"`
	// +optional
	Cluster    string `json:"cluster,omitempty"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// +optional
	Generation int64            `json:"generation,omitempty"`
	Began      metav1.MicroTime `json:"began"`
	Took       metav1.Duration  `json:"took"`

	// Verdict is that of the first phase that did not continue.
	Verdict `json:",inline"`
	// Phases are those that ran, in order.
	// +optional
	// +listType=atomic
	Phases []PhaseReport `json:"phases,omitempty"`
	// Writes are such as "create ConfigMap default/hello". Past 100, the last says how many more there were.
	// +optional
	// +listType=atomic
	Writes []string `json:"writes,omitempty"`
	// Requeue is how long after this pass the next is due if nothing changes.
	// +optional
	Requeue metav1.Duration `json:"requeue,omitzero"`
	// Watches are what the pass read, whose change brings the next. Past 100, the last says how many more there are.
	// +optional
	// +listType=atomic
	Watches []string `json:"watches,omitempty"`
	// Recording is the file, on the host, of the object's last recorded pass.
	// +optional
	Recording string `json:"recording,omitempty"`
}

// Verdict is an outcome with its cause.
type Verdict struct {
	// Outcome is continue, wait, retry, stop or skip.
	Outcome string `json:"outcome"`
	// +optional
	Reason string `json:"reason,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
}

// PhaseReport is how one phase went.
type PhaseReport struct {
	Stage   string `json:"stage"`
	Plugin  string `json:"plugin"`
	Name    string `json:"name"`
	Verdict `json:",inline"`
	Took    metav1.Duration `json:"took"`
	// Memoized is set if the guest did not run, because nothing that it saw had changed.
	// +optional
	Memoized bool `json:"memoized,omitempty"`
}

// ExplanationList is a list of Explanations.
//
// +kubebuilder:object:root=true
type ExplanationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Explanation `json:"items"`
}
