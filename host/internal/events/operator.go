package events

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	eventrecord "k8s.io/client-go/tools/record"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// annotationExtras carries what client-go's recorder has no argument for, as far as the sink.
const annotationExtras = kube.ReservedPrefix + "extras"

// maxAnnotations is for all of one Event's.
const maxAnnotations = 16 << 10

type extras struct {
	Component, Action string
	Related           *corev1.ObjectReference
}

// FromOperator sends an imported operator's Event, under its own name.
func (r *Recorder) FromOperator(event *corev1.Event) {
	annotations := map[string]string{}
	if encoded, _ := json.Marshal(event.Annotations); len(encoded) <= maxAnnotations { // strings
		maps.Copy(annotations, event.Annotations)
	}
	encoded, _ := json.Marshal(extras{pipeline.Shorten(event.Source.Component, 128), pipeline.Shorten(event.Action, 128), event.Related}) // API types
	annotations[annotationExtras] = string(encoded)
	r.plugins.AnnotatedEventf(&event.InvolvedObject, annotations, event.Type, pipeline.Shorten(event.Reason, 128), "%s", pipeline.Shorten(event.Message, 1024))
}

// extrasSink puts those in their fields.
type extrasSink struct{ eventrecord.EventSink }

func (s extrasSink) Create(event *corev1.Event) (*corev1.Event, error) {
	var more extras
	if json.Unmarshal([]byte(event.Annotations[annotationExtras]), &more) != nil {
		return s.EventSink.Create(event)
	}
	whole := event.DeepCopy()
	delete(whole.Annotations, annotationExtras)
	whole.Source.Component, whole.ReportingController = more.Component, more.Component
	whole.Action, whole.Related = more.Action, more.Related
	return s.EventSink.Create(whole)
}
