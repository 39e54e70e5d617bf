package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const kind = "Bundle00"

var groupVersion = schema.GroupVersion{Group: "bench.stagehost.dev", Version: "v1"}

func addTypes(scheme *runtime.Scheme) {
	scheme.AddKnownTypeWithName(groupVersion.WithKind(kind), &bundle{})
	scheme.AddKnownTypeWithName(groupVersion.WithKind(kind+"List"), &bundleList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
}

type bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Value    string `json:"value"`
		Children int    `json:"children,omitempty"`
	} `json:"spec"`
	Status struct {
		Build              string             `json:"build,omitempty"`
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

func (b *bundle) DeepCopyObject() runtime.Object {
	copied := *b
	b.DeepCopyInto(&copied.ObjectMeta)
	copied.Status.Conditions = slices.Clone(b.Status.Conditions)
	return &copied
}

type bundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []bundle `json:"items"`
}

func (l *bundleList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = make([]bundle, len(l.Items))
	for i := range l.Items {
		copied.Items[i] = *l.Items[i].DeepCopyObject().(*bundle)
	}
	return &copied
}
