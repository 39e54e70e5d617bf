// Package events sends the Kubernetes Events of the host and of its plugins. It holds no lock of its own.
package events

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	eventrecord "k8s.io/client-go/tools/record"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// Recorder sends Events in the background. client-go merges repeats, and drops what goes past an object's rate.
type Recorder struct {
	// Plugins have a queue of their own, so that a flood of their Events cannot push out the host's.
	host, plugins eventrecord.EventRecorder
}

// NewRecorder returns one that sends to a cluster until ctx ends.
func NewRecorder(ctx context.Context, config *rest.Config) (*Recorder, error) {
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	queue := func() eventrecord.EventRecorder {
		rate := eventrecord.WithCorrelatorOptions(eventrecord.CorrelatorOptions{BurstSize: 50, QPS: 0.1})
		broadcaster := eventrecord.NewBroadcaster(eventrecord.WithContext(ctx), rate)
		broadcaster.StartRecordingToSink(extrasSink{&coreclient.EventSinkImpl{Interface: client.Events("")}})
		return broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: kube.FieldManager})
	}
	return &Recorder{host: queue(), plugins: queue()}, nil
}

// NewLogger returns a recorder that logs its Events in place of sending them.
func NewLogger(log logr.Logger) *Recorder {
	return &Recorder{host: &eventLog{log: log}, plugins: &eventLog{log: log}}
}

type eventLog struct {
	eventrecord.FakeRecorder
	log logr.Logger
}

func (e *eventLog) Event(_ runtime.Object, eventType, reason, message string) {
	e.log.Info(fmt.Sprintf("%s Event %s: %s", eventType, reason, message))
}

func (e *eventLog) AnnotatedEventf(object runtime.Object, _ map[string]string, eventType, reason, format string, args ...any) {
	e.Event(object, eventType, reason, fmt.Sprintf(format, args...))
}

// Object is what an Event is about. Its kind must be set.
type Object interface {
	metav1.Object
	runtime.Object
}

// Normal sends an Event of the host's.
func (r *Recorder) Normal(about Object, reason, message string) {
	send(r.host, about, corev1.EventTypeNormal, reason, message)
}

// Warning sends an Event of the host's.
func (r *Recorder) Warning(about Object, reason, message string) {
	send(r.host, about, corev1.EventTypeWarning, reason, message)
}

// FromPlugin sends an Event that a phase has asked for.
func (r *Recorder) FromPlugin(about Object, eventType, reason, message string) {
	send(r.plugins, about, eventType, reason, message)
}

func send(queue eventrecord.EventRecorder, about Object, eventType, reason, message string) {
	ref := &corev1.ObjectReference{Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID()}
	ref.SetGroupVersionKind(about.GetObjectKind().GroupVersionKind())
	queue.Event(ref, eventType, pipeline.Shorten(pipeline.MendReason(reason), 128), pipeline.Shorten(message, 1024))
}
