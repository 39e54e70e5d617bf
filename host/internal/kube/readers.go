package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// syncTimeout is how long a read waits for a new watch to fill. The reader is woken if it takes longer.
const syncTimeout = 10 * time.Second

// interest is what a read asked for: one name, one index value, or with neither whatever a list's selector picks.
type interest struct {
	key      types.NamespacedName // for a list, only the namespace
	index    string
	selector labels.Selector
	// passive is set if a change to the answer need not wake the reader.
	passive bool
}

// topic is the part of an interest that a change can be looked up by.
type topic struct {
	key   types.NamespacedName
	index string
}

func (i interest) topic() topic { return topic{i.key, i.index} }

func (i interest) picks(o *Object) bool {
	return o != nil && (i.selector == nil || i.selector.Matches(labels.Set(o.Labels)))
}

// dependency is a reader's reads of one topic.
type dependency struct {
	readAt    uint64 // the watch's clock at the first read
	interests []interest
}

// readers is who depends on a watch. The watch's lock guards it.
type readers struct {
	topics   map[topic]map[*Reader]*dependency
	handlers map[*func(Change)]struct{}
}

func (w *watch) subscribe(handler func(Change)) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.handlers == nil {
		w.handlers = map[*func(Change)]struct{}{}
	}
	w.handlers[&handler] = struct{}{}
	if w.synced {
		w.replay(handler)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.handlers, &handler)
	}
}

func (w *watch) replay(handler func(Change)) {
	for _, current := range w.objects {
		handler(Change{New: current.object, Initial: true})
	}
}

// read answers from the cache, sorted by namespace and name. The reader, if any, is woken when the answer would
// change, even if the answer was an error.
func (w *watch) read(ctx context.Context, reader *Reader, want interest) ([]*Object, error) {
	select {
	case <-w.settled:
	default:
		select {
		case <-w.settled:
		case <-time.After(syncTimeout):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if reader != nil && !want.passive {
		w.depend(reader, want)
	}
	if err := w.unreadable(); err != nil {
		return nil, err
	}

	var found []*Object
	switch {
	case want.key.Name != "":
		if current, exists := w.objects[want.key]; exists {
			found = append(found, current.object)
		}
	case want.index != "":
		for key := range w.index[want.index] {
			found = append(found, w.objects[key].object)
		}
	default:
		for key, current := range w.objects {
			if (want.key.Namespace == "" || key.Namespace == want.key.Namespace) && want.picks(current.object) {
				found = append(found, current.object)
			}
		}
	}
	slices.SortFunc(found, byKey)
	return found, nil
}

func byKey(a, b *Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (w *watch) depend(reader *Reader, want interest) {
	if w.topics == nil {
		w.topics = map[topic]map[*Reader]*dependency{}
	}
	if w.topics[want.topic()] == nil {
		w.topics[want.topic()] = map[*Reader]*dependency{}
	}
	d := w.topics[want.topic()][reader]
	if d == nil {
		d = &dependency{readAt: w.clock}
		w.topics[want.topic()][reader] = d
	}
	if len(d.interests) == 0 || want.selector != nil {
		d.interests = append(d.interests, want)
	}
}

func (w *watch) forget(reader *Reader, topics map[topic]struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for t := range topics {
		if delete(w.topics[t], reader); len(w.topics[t]) == 0 {
			delete(w.topics, t)
		}
	}
}

// notify reports a change to the handlers, and to the readers that read before the given clock.
func (w *watch) notify(c Change, clock uint64) {
	for handler := range w.handlers {
		(*handler)(c)
	}
	id := change{uid: c.Latest().UID}
	if c.New != nil {
		id.version = c.New.ResourceVersion
	}
	w.wakeReaders(c, clock, id)
}

func (w *watch) wakeReaders(c Change, clock uint64, id change) {
	key := c.Latest().Key()
	topics := []topic{{key: key}, {}}
	if key.Namespace != "" {
		topics = append(topics, topic{key: types.NamespacedName{Namespace: key.Namespace}})
	}
	for _, value := range slices.Compact([]string{w.key.indexValue(c.Old), w.key.indexValue(c.New)}) {
		if value != "" {
			topics = append(topics, topic{index: value})
		}
	}
	for _, t := range topics {
		for reader, d := range w.topics[t] {
			if d.readAt < clock && slices.ContainsFunc(d.interests, func(i interest) bool { return i.picks(c.Old) || i.picks(c.New) }) {
				reader.changed(id)
			}
		}
	}
}

func (w *watch) wakeAll() {
	for _, dependents := range w.topics {
		for reader := range dependents {
			reader.changed(change{})
		}
	}
}

// unreadable returns why the cache cannot be trusted. Through an outage it serves what it has.
func (w *watch) unreadable() error {
	if w.synced && (w.err == nil || IsOutage(w.err)) {
		return nil
	}
	what := w.key.resource.GroupResource().String()
	if w.key.scope.Namespace != "" {
		what += " in namespace " + w.key.scope.Namespace
	}
	switch {
	case w.err == nil:
		return Errorf(metav1.StatusReasonTimeout, "the host is still listing %s", what)
	case apierrors.IsForbidden(w.err) && w.abroad:
		return Errorf(metav1.StatusReasonForbidden, "the kubeconfig's user may not list and watch %s (%v)", what, w.err)
	case apierrors.IsForbidden(w.err) && w.key.account != "":
		return Errorf(metav1.StatusReasonForbidden, "the host cannot list and watch %s as ServiceAccount %s; stagehost rbac prints the roles for that (%v)", what, w.key.account, w.err)
	case apierrors.IsForbidden(w.err):
		return Errorf(metav1.StatusReasonForbidden, "the host may not list and watch %s; give its role those verbs, as stagehost rbac does (%v)", what, w.err)
	case apierrors.IsNotFound(w.err):
		return Errorf(ReasonNoKindMatch, "the cluster no longer serves %s", what)
	}
	return fmt.Errorf("the host cannot list %s: %w", what, w.err)
}

// fail records why the reflector stopped, and reports whether that is news.
func (w *watch) fail(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, wasReadable := w.err == nil, w.unreadable() == nil
	w.settle()
	if w.err = err; wasReadable && w.unreadable() != nil {
		w.wakeAll()
	}
	return first
}

// recover follows a successful list.
func (w *watch) recover() {
	wasSynced, wasReadable := w.synced, w.unreadable() == nil
	w.settle()
	w.synced, w.err = true, nil
	if !wasSynced {
		for handler := range w.handlers {
			w.replay(*handler)
		}
	}
	if !wasReadable {
		w.wakeAll()
	}
}

func (w *watch) settle() {
	if !w.synced && w.err == nil {
		close(w.settled)
	}
}
