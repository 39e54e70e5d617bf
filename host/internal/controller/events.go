package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	eventrecord "k8s.io/client-go/tools/record"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// events sends Events in the background. client-go merges repeats, and drops what goes past an object's rate.
type events struct{ host, plugins eventrecord.EventRecorder }

func newEvents(ctx context.Context, config *rest.Config) (*events, error) {
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// Plugins have a queue of their own, so that a flood of their Events cannot push out the host's.
	recorder := func() eventrecord.EventRecorder {
		broadcaster := eventrecord.NewBroadcaster(eventrecord.WithContext(ctx),
			eventrecord.WithCorrelatorOptions(eventrecord.CorrelatorOptions{BurstSize: 50, QPS: 0.1}))
		broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.Events("")})
		return broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: kube.FieldManager})
	}
	return &events{host: recorder(), plugins: recorder()}, nil
}

func sendEvent(recorder eventrecord.EventRecorder, kind metav1.TypeMeta, object metav1.Object, eventType, reason, message string) {
	ref := &corev1.ObjectReference{APIVersion: kind.APIVersion, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
	recorder.Event(ref, eventType, pipeline.Shorten(pipeline.MendReason(reason), 128), pipeline.Shorten(message, 1024))
}

func (e *events) send(kind metav1.TypeMeta, object metav1.Object, good bool, reason, message string) {
	eventType := corev1.EventTypeWarning
	if good {
		eventType = corev1.EventTypeNormal
	}
	sendEvent(e.host, kind, object, eventType, reason, message)
}
