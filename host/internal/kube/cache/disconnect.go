package cache

import (
	"context"
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// While the API server is out of reach, etcd may be restored from a snapshot. Its resource versions then go back, and a
// watch that resumes hears of nothing. So a watch that has lost its connection lists again. Until it has, its cache may
// hold values that were undone: it still serves reads, but whoever has made one may not write to that
// cluster, nor to any other if it is the cluster of the reconciled object.

// refillGrace bounds that wait once the API server answers, since one kind may go on failing for reasons of its own.
const refillGrace = 15 * time.Second

// ErrRefilling is why such a write is refused.
var ErrRefilling = kube.Errorf(metav1.StatusReasonServiceUnavailable,
	"the connection to the API server was lost, and the host writes again once it has refilled its caches")

func isDisconnect(err error) bool {
	return err != nil && !errors.As(err, new(apierrors.APIStatus)) && !errors.Is(err, context.Canceled)
}

// noteFailure takes in why a list or a watch ended, and whether the API server was ready just after. A proxy answers in
// place of one that is not, and an aggregated API may hang while it is.
func (w *watch) noteFailure(err error, isServerReady bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isDisconnected = w.isDisconnected || isDisconnect(err) || !isServerReady
	switch {
	case !isServerReady:
		w.answeredAt = time.Time{}
	case w.answeredAt.IsZero():
		w.answeredAt = time.Now()
	}
}

func (w *watch) mayBeUndone() bool {
	return w.synced && w.isDisconnected && (w.answeredAt.IsZero() || time.Since(w.answeredAt) < refillGrace)
}

// beginList comes before a consistent list, which overrules all that the host has learned from its own requests so far.
func (w *watch) beginList() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listClock = w.clock
	w.listTime = time.Now()
}

// eventDecoder has the reflector list again after a stream that ended before its time, as it does when the API server
// shuts down in good order.
type eventDecoder struct {
	stream *kube.EventStream
	watch  *watch
	due    time.Time
}

func (d eventDecoder) Close() { d.stream.Close() }

func (d eventDecoder) Decode() (apiwatch.EventType, runtime.Object, error) {
	if d.watch.checkBudget(d.watch.metadata.Held(), false) != nil {
		return "", nil, errors.New("the watch has outgrown its budget") // the list that follows says so
	}
	eventType, object, err := d.stream.Decode()
	isOrderly := errors.Is(err, io.EOF)
	if err == nil || isOrderly && time.Now().After(d.due) {
		return eventType, object, err
	}
	if !isOrderly {
		d.watch.noteFailure(err, false)
	}
	return "", nil, errors.New("the watch broke off") // the reflector would take the cause for an ordinary end
}
