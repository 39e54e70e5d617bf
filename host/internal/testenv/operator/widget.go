package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              widgetSpec   `json:"spec"`
	Status            widgetStatus `json:"status"`
}

type widgetSpec struct {
	Value string `json:"value,omitempty"`
	// Source names a Secret.
	Source string `json:"source,omitempty"`
	// Do names one of the actions.
	Do string `json:"do,omitempty"`
}

type widgetStatus struct {
	Build  string `json:"build,omitempty"`
	Copied string `json:"copied,omitempty"`
	Result string `json:"result,omitempty"`
}

func (w *widget) DeepCopyObject() runtime.Object {
	copied := *w
	w.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (*widget) Hub() {}

type widgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []widget `json:"items"`
}

func (l *widgetList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&copied.Items[i].ObjectMeta)
	}
	return &copied
}

// widgetV2 has its spec one level down.
type widgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Settings widgetSpec `json:"settings"`
	} `json:"spec"`
	Status widgetStatus `json:"status"`
}

func (w *widgetV2) DeepCopyObject() runtime.Object {
	copied := *w
	w.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (w *widgetV2) ConvertTo(hub conversion.Hub) error {
	to := hub.(*widget)
	to.ObjectMeta, to.Spec, to.Status = w.ObjectMeta, w.Spec.Settings, w.Status
	return nil
}

func (w *widgetV2) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*widget)
	w.ObjectMeta, w.Spec.Settings, w.Status = from.ObjectMeta, from.Spec, from.Status
	return nil
}

func addWidgets(scheme *runtime.Scheme) {
	v1, v2 := schema.GroupVersion{Group: "operator.test", Version: "v1"}, schema.GroupVersion{Group: "operator.test", Version: "v2"}
	scheme.AddKnownTypeWithName(v1.WithKind("Widget"), &widget{})
	scheme.AddKnownTypeWithName(v1.WithKind("WidgetList"), &widgetList{})
	scheme.AddKnownTypeWithName(v2.WithKind("Widget"), &widgetV2{})
	metav1.AddToGroupVersion(scheme, v1)
}

type admitter struct{}

func (admitter) Default(_ context.Context, w *widget) error {
	w.Spec.Value = cmp.Or(w.Spec.Value, greeting)
	return nil
}

func (admitter) ValidateCreate(_ context.Context, w *widget) (admission.Warnings, error) {
	if w.Spec.Value == "bad" {
		return nil, errors.New("the value is bad")
	}
	return nil, nil
}

func (admitter) ValidateUpdate(_ context.Context, old, w *widget) (admission.Warnings, error) {
	if old.Spec.Value == "fixed" && w.Spec.Value != "fixed" {
		return nil, errors.New("the value is fixed")
	}
	return nil, nil
}

func (admitter) ValidateDelete(_ context.Context, w *widget) (admission.Warnings, error) {
	if w.Spec.Value == "fixed" {
		return nil, errors.New("a fixed widget stays")
	}
	return nil, nil
}
