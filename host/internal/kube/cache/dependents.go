package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// syncTimeout is how long a read waits for a new watch to fill. The tracker is woken if it takes longer.
const syncTimeout = 10 * time.Second

// Interest is what a read asked for: one name, one index value, or with neither whatever a list's selectors pick.
type Interest struct {
	Key      types.NamespacedName // for a list, only the namespace
	Index    string
	Selector labels.Selector
	Fields   kube.FieldSelector
	// Passive is set if a change to the answer need not wake the tracker.
	Passive bool
	// OnlyApplied is set if the reader looks at nothing but what the host has applied, so that no other change wakes it.
	OnlyApplied bool
}

// Nothing picks no object. A read of it waits for the watch, and says whether that works.
var Nothing = Interest{Index: "(no parent)"}

// topic is the part of an [Interest] that a change can be looked up by.
type topic struct {
	key   types.NamespacedName
	index string
}

func (i Interest) topic() topic { return topic{i.Key, i.Index} }

// Picks reports whether an object, which may be nil, matches the selectors.
func (i Interest) Picks(o *kube.Object) bool {
	return o != nil && (i.Selector == nil || i.Selector.Matches(labels.Set(o.Labels))) && i.Fields.Matches(o)
}

// dependency is a tracker's reads of one topic.
type dependency struct {
	readAt    uint64 // the watch's clock at the first read
	interests []Interest
	// onlyApplied is set if each of the reads was.
	onlyApplied bool
}

func (w *watch) subscribe(handler func(Change)) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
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

// read answers from the cache, sorted by namespace and name. The tracker, if any, is woken when the answer would
// change, even if the answer was an error.
func (w *watch) read(ctx context.Context, tracker *Tracker, want Interest) ([]*kube.Object, error) {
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
	found, err := w.lookUp(tracker, want)
	// Objects never change, so selectors and sorting need not hold up the watch.
	found = slices.DeleteFunc(found, func(o *kube.Object) bool { return !want.Picks(o) })
	slices.SortFunc(found, kube.CompareKeys)
	return found, err
}

// lookUp returns the objects that an interest's selectors may pick.
func (w *watch) lookUp(tracker *Tracker, want Interest) ([]*kube.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if tracker != nil && !want.Passive {
		w.depend(tracker, want)
	}
	if tracker != nil && w.mayBeUndone() {
		tracker.mayBeUndone.Store(true)
	}
	if err := w.unreadable(); err != nil {
		return nil, err
	}

	var found []*kube.Object
	switch {
	case want.Key.Name != "":
		if current, exists := w.objects[want.Key]; exists {
			found = append(found, current.object)
		}
	case want.Index != "":
		for key := range w.index[want.Index] {
			found = append(found, w.objects[key].object)
		}
	default:
		for key := range w.candidates(want.Fields) {
			if want.Key.Namespace == "" || key.Namespace == want.Key.Namespace {
				found = append(found, w.objects[key].object)
			}
		}
	}
	return found, nil
}

func (w *watch) depend(tracker *Tracker, want Interest) {
	if w.dependents[want.topic()] == nil {
		w.dependents[want.topic()] = map[*Tracker]*dependency{}
	}
	d := w.dependents[want.topic()][tracker]
	if d == nil {
		d = &dependency{readAt: w.clock, onlyApplied: true}
		w.dependents[want.topic()][tracker] = d
	}
	d.onlyApplied = d.onlyApplied && want.OnlyApplied
	if len(d.interests) == 0 || want.Selector != nil || len(want.Fields) > 0 {
		d.interests = append(d.interests, want)
	}
}

func (w *watch) forget(tracker *Tracker, topics map[topic]struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for t := range topics {
		delete(w.dependents[t], tracker)
		if len(w.dependents[t]) == 0 {
			delete(w.dependents, t)
		}
	}
}

// notify reports a change to the handlers, and to the trackers that read before the given clock.
func (w *watch) notify(c Change, clock uint64) {
	for handler := range w.handlers {
		(*handler)(c)
	}
	id := change{uid: c.Latest().UID}
	if c.New != nil {
		id.version = c.New.ResourceVersion
	}
	w.wakeTrackers(c, clock, id)
}

func (w *watch) wakeTrackers(c Change, clock uint64, id change) {
	// With no id it is a guess that something has changed, and an overtaken version is not compared with the one before it.
	isOthers := sync.OnceValue(func() bool { return id != change{} && !c.Overtaken && kube.SameAsApplied(c.Old, c.New) })
	for _, t := range w.topicsOf(c) {
		for tracker, d := range w.dependents[t] {
			if d.readAt < clock && d.picks(c) && (!d.onlyApplied || !isOthers()) {
				tracker.changed(id)
			}
		}
	}
}

func (w *watch) topicsOf(c Change) []topic {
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
	return topics
}

func (d *dependency) picks(c Change) bool {
	return d != nil && slices.ContainsFunc(d.interests, func(i Interest) bool { return i.Picks(c.Old) || i.Picks(c.New) })
}

// readBy returns an object if a change to it would wake the tracker.
func (w *watch) readBy(tracker *Tracker, key types.NamespacedName) *kube.Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := Change{Old: w.objects[key].object}
	if c.Old == nil || !slices.ContainsFunc(w.topicsOf(c), func(t topic) bool { return w.dependents[t][tracker].picks(c) }) {
		return nil
	}
	return c.Old
}

func (w *watch) wakeAll() {
	for _, dependents := range w.dependents {
		for tracker := range dependents {
			tracker.changed(change{})
		}
	}
}

// unreadable returns why the cache cannot be trusted. Through an outage it serves what it has.
func (w *watch) unreadable() error {
	if w.synced && (w.err == nil || kube.IsOutage(w.err)) {
		return nil
	}
	what := w.key.Resource.GroupResource().String()
	if w.key.Scope.Namespace != "" {
		what += " in namespace " + w.key.Scope.Namespace
	}
	switch {
	case w.err == nil:
		return kube.Errorf(metav1.StatusReasonTimeout, "the host is still listing %s", what)
	case apierrors.IsForbidden(w.err) && w.isRemote:
		return kube.Errorf(metav1.StatusReasonForbidden, "the kubeconfig's user may not list and watch %s (%v)", what, w.err)
	case apierrors.IsForbidden(w.err) && w.key.Identity != kube.Host:
		return kube.Errorf(metav1.StatusReasonForbidden, "the host cannot list and watch %s as ServiceAccount %s; stagehost rbac prints the roles for that (%v)", what, w.key.Identity.Account(), w.err)
	case apierrors.IsForbidden(w.err):
		return kube.Errorf(metav1.StatusReasonForbidden, "the host may not list and watch %s; give its role those verbs, as stagehost rbac does (%v)", what, w.err)
	case apierrors.IsNotFound(w.err):
		return kube.Errorf(kube.ReasonNoKindMatch, "the cluster no longer serves %s", what)
	}
	return fmt.Errorf("the host cannot list %s: %w", what, w.err)
}

// fail records why the reflector stopped, and reports whether that is news.
func (w *watch) fail(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, wasReadable := w.err == nil, w.unreadable() == nil
	w.settle()
	w.err = err
	if wasReadable && w.unreadable() != nil {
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
