package sdk

import "time"

// Object is a Kubernetes object, or a part of one, with no Go type of its own.
type Object = map[string]any

// Metadata is the part that all objects share. Embed it in your own types.
type Metadata struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	ObjectMeta `json:"metadata"`
}

func (m *Metadata) objectMeta() *ObjectMeta { return &m.ObjectMeta }

// ObjectMeta is the commonly used part of an object's metadata.
type ObjectMeta struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
}

// GetName returns the name. It and the other getters match those of k8s.io/api types, so that a shared phase can
// constrain its object by one interface.
func (m *ObjectMeta) GetName() string { return m.Name }

// GetNamespace returns the namespace.
func (m *ObjectMeta) GetNamespace() string { return m.Namespace }

// GetGeneration returns the generation.
func (m *ObjectMeta) GetGeneration() int64 { return m.Generation }

// GetLabels returns the labels.
func (m *ObjectMeta) GetLabels() map[string]string { return m.Labels }

// GetAnnotations returns the annotations.
func (m *ObjectMeta) GetAnnotations() map[string]string { return m.Annotations }

// Owner returns the first owner of a kind, in any version of its group.
func (m *ObjectMeta) Owner(group, kind string) (owner OwnerReference, found bool) {
	for _, owner := range m.OwnerReferences {
		if owner.Kind == kind && groupOf(owner.APIVersion) == group {
			return owner, true
		}
	}
	return OwnerReference{}, false
}

// OwnerReference names an object's owner.
type OwnerReference struct {
	APIVersion         string `json:"apiVersion"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         bool   `json:"controller,omitempty"`
	BlockOwnerDeletion bool   `json:"blockOwnerDeletion,omitempty"`
}

// Condition is a status condition as it is stored. Set one with [Group.SetCondition].
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	ObservedGeneration int64     `json:"observedGeneration,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}
