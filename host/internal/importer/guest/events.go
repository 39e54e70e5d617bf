package guest

import (
	"encoding/json"
	"fmt"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/reference"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// recorder hands Events to the host, which merges repeats and sends them.
type recorder struct {
	operator  *Operator
	scheme    *runtime.Scheme
	component string
}

// CoreRecorder is a record.EventRecorder.
type CoreRecorder struct{ recorder }

// Recorder is an events.EventRecorder.
type Recorder struct{ recorder }

// NewRecorder stands in for a manager's GetEventRecorder, and with isCore for its GetEventRecorderFor.
func (o *Operator) NewRecorder(scheme *runtime.Scheme, component string, isCore bool) any {
	if isCore {
		return CoreRecorder{recorder{o, scheme, component}}
	}
	return Recorder{recorder{o, scheme, component}}
}

// Event is part of the interface.
func (r CoreRecorder) Event(object runtime.Object, eventType, reason, message string) {
	r.AnnotatedEventf(object, nil, eventType, reason, "%s", message)
}

// Eventf is part of the interface.
func (r CoreRecorder) Eventf(object runtime.Object, eventType, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, eventType, reason, format, args...)
}

// AnnotatedEventf is part of the interface.
func (r CoreRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	r.send(object, nil, wire.Event{Annotations: annotations, Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Eventf is part of the interface.
func (r Recorder) Eventf(regarding, related runtime.Object, eventType, reason, action, format string, args ...any) {
	r.AnnotatedEventf(regarding, related, nil, eventType, reason, action, format, args...)
}

// AnnotatedEventf is part of the interface.
func (r Recorder) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, format string, args ...any) {
	r.send(regarding, related, wire.Event{
		Group: eventsv1.GroupName, Annotations: annotations, Type: eventType, Reason: reason, Action: action, Message: fmt.Sprintf(format, args...),
	})
}

// send logs a failure, as client-go does.
func (r recorder) send(regarding, related runtime.Object, event wire.Event) {
	o := r.operator
	if !o.isServing {
		o.find(wire.FindingStartUp, "Event %s is not sent", event.Reason)
		return
	}
	var err error
	event.Component = r.component
	event.Related, _ = r.referenceTo(related) // it may be nil
	event.Regarding, err = r.referenceTo(regarding)
	if err == nil {
		err = o.call(wire.ImportEvent, event, nil)
	}
	if err != nil {
		o.manager.log.Error(err, "Cannot send an Event", "reason", event.Reason)
	}
}

func (r recorder) referenceTo(object runtime.Object) ([]byte, error) {
	found, err := reference.GetReference(r.scheme, object)
	if err != nil {
		return nil, err
	}
	return json.Marshal(found)
}
