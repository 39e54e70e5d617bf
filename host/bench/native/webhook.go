package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Value string `json:"value"`
		Size  int    `json:"size,omitempty"`
	} `json:"spec"`
}

type widgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Text string `json:"text"`
		Size int    `json:"size,omitempty"`
	} `json:"spec"`
}

func (w *widget) DeepCopyObject() runtime.Object {
	copied := *w
	w.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (w *widgetV2) DeepCopyObject() runtime.Object {
	copied := *w
	w.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (*widget) Hub() {}

func (w *widgetV2) ConvertTo(hub conversion.Hub) error {
	to := hub.(*widget)
	to.ObjectMeta, to.Spec.Value, to.Spec.Size = w.ObjectMeta, w.Spec.Text, w.Spec.Size
	return nil
}

func (w *widgetV2) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*widget)
	w.ObjectMeta, w.Spec.Text, w.Spec.Size = from.ObjectMeta, from.Spec.Value, from.Spec.Size
	return nil
}

type widgetHook struct{}

func (widgetHook) Default(_ context.Context, w *widget) error {
	if w.Spec.Size == 0 {
		w.Spec.Size = 3
	}
	return nil
}

func (widgetHook) ValidateCreate(_ context.Context, w *widget) (admission.Warnings, error) {
	if w.Spec.Value == "" {
		return nil, errors.New("spec.value is empty")
	}
	return nil, nil
}

func (h widgetHook) ValidateUpdate(ctx context.Context, _, w *widget) (admission.Warnings, error) {
	return h.ValidateCreate(ctx, w)
}

func (widgetHook) ValidateDelete(context.Context, *widget) (admission.Warnings, error) {
	return nil, nil
}

// runWebhook has a manager default, validate and convert Widgets.
func runWebhook(mgr ctrl.Manager) error {
	const group = "native.bench.stagehost.dev"
	mgr.GetScheme().AddKnownTypeWithName(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Widget"}, &widget{})
	mgr.GetScheme().AddKnownTypeWithName(schema.GroupVersionKind{Group: group, Version: "v2", Kind: "Widget"}, &widgetV2{})
	if err := ctrl.NewWebhookManagedBy(mgr, &widget{}).WithDefaulter(widgetHook{}).WithValidator(widgetHook{}).Complete(); err != nil {
		return err
	}
	fmt.Println("Controller is running")
	return mgr.Start(ctrl.SetupSignalHandler())
}
