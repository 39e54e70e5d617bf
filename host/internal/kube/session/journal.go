package session

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
)

// Verb is what a session did to an object.
type Verb string

// The verbs.
const (
	Created   Verb = "create"
	Changed   Verb = "change"
	Recreated Verb = "recreate"
	Deleted   Verb = "delete"
)

// Write is one request that changed an object, or in a dry run would have.
type Write struct {
	Verb Verb
	Ref  kube.Ref
	// Cluster is empty for the session's own.
	Cluster string
	// Object is the result. It is nil for a deletion.
	Object *kube.Object
}

// journal is the writes of a session and of those that derive from it.
type journal struct {
	dryRun bool

	mu     sync.Mutex
	writes []Write
	// simulated has the last write of each object in a dry run.
	simulated map[location]Write
}

type location struct {
	cluster string
	id      kube.ObjectID
}

// Writes returns the session's writes so far, by cluster and in order.
func (s *Session) Writes() []Write {
	s.journal.mu.Lock()
	writes := slices.Clone(s.journal.writes)
	s.journal.mu.Unlock()
	slices.SortStableFunc(writes, func(a, b Write) int { return strings.Compare(a.Cluster, b.Cluster) })
	return writes
}

func (s *Session) note(verb Verb, ref kube.Ref, object *kube.Object) {
	j := s.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	write := Write{Verb: verb, Ref: ref, Cluster: s.cluster, Object: object}
	j.writes = append(j.writes, write)
	if !j.dryRun {
		return
	}
	if j.simulated == nil {
		j.simulated = map[location]Write{}
	}
	at := location{s.cluster, ref.ID()}
	if earlier, again := j.simulated[at]; again && verb == Changed {
		write.Verb = earlier.Verb
	}
	j.simulated[at] = write
}

// simulated returns what a dry run would have made of an object. A pass reads its own writes, in a dry run too.
func (s *Session) simulated(ref kube.Ref) (write Write, written bool) {
	if !s.IsDryRun() {
		return write, false
	}
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	write, written = s.journal.simulated[location{s.cluster, ref.ID()}]
	return write, written
}

// withSimulated lays a dry run's writes over a list.
func (s *Session) withSimulated(query Query, objects []*kube.Object) []*kube.Object {
	if !s.IsDryRun() {
		return objects
	}
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	for at, write := range s.journal.simulated {
		inNamespace := query.Namespace == "" || at.id.Namespace == query.Namespace
		if at.cluster != s.cluster || at.id.GroupKind != query.Resource.GroupKind() || !inNamespace {
			continue
		}
		objects = slices.DeleteFunc(objects, func(o *kube.Object) bool { return o.Key() == at.id.NamespacedName })
		if (cache.Interest{Selector: query.Selector}).Picks(write.Object) {
			objects = append(objects, write.Object)
		}
	}
	slices.SortFunc(objects, kube.CompareKeys)
	return objects
}

// needsSimulation reports whether the API server cannot judge a write, because only this dry run has created the object
// or its namespace.
func (s *Session) needsSimulation(ref kube.Ref) bool {
	namespace, _ := s.simulated(kube.Ref{Resource: kube.Resource{Kind: "Namespace"}, Key: types.NamespacedName{Name: ref.Key.Namespace}})
	object, _ := s.simulated(ref)
	return namespace.Verb == Created || object.Verb == Created
}

// SimulateWrite has a dry run take a write for granted, as it would be sent.
func (s *Session) SimulateWrite(verb Verb, ref kube.Ref, body []byte) (*kube.Object, error) {
	object, err := kube.ParseObject(ref.Resource, body)
	if err != nil {
		return nil, err
	}
	ref.Key.Name = object.Name
	s.note(verb, ref, object)
	return object, nil
}
