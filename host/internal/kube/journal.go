package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"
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
	Ref  Ref
	// Cluster is empty for the session's own.
	Cluster string
	// Object is the result. It is nil for a deletion.
	Object *Object
}

// Identity is the object's group, kind, namespace and name.
func (r Ref) Identity() Identity { return Identity{r.Resource.GroupKind(), r.Key} }

// Writes returns the session's writes so far, by cluster and in order.
func (s *Session) Writes() []Write {
	s.mu.Lock()
	writes := slices.Clone(s.journal)
	s.mu.Unlock()
	for other, cluster := range s.otherSessions() {
		for _, write := range other.Writes() {
			write.Cluster = cluster
			writes = append(writes, write)
		}
	}
	slices.SortStableFunc(writes, func(a, b Write) int { return strings.Compare(a.Cluster, b.Cluster) })
	return writes
}

// InCluster is how messages say where an object is.
func InCluster(what, cluster string) string {
	if cluster == "" {
		return what
	}
	return what + " in cluster " + cluster
}

func (s *Session) note(verb Verb, ref Ref, object *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal = append(s.journal, Write{Verb: verb, Ref: ref, Object: object}); !s.dryRun {
		return
	}
	if s.heldBack == nil {
		s.heldBack = map[Identity]Write{}
	}
	if earlier, again := s.heldBack[ref.Identity()]; again && verb == Changed {
		verb = earlier.Verb
	}
	s.heldBack[ref.Identity()] = Write{Verb: verb, Ref: ref, Object: object}
}

// held returns what a dry run would have made of an object. A pass reads its own writes, in a dry run too.
func (s *Session) held(ref Ref) (write Write, written bool) {
	if !s.dryRun {
		return write, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	write, written = s.heldBack[ref.Identity()]
	return write, written
}

// withHeld lays a dry run's writes over a list.
func (s *Session) withHeld(query Query, objects []*Object) []*Object {
	if !s.dryRun {
		return objects
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, write := range s.heldBack {
		if id.GroupKind != query.Resource.GroupKind() || query.Namespace != "" && id.Namespace != query.Namespace {
			continue
		}
		objects = slices.DeleteFunc(objects, func(o *Object) bool { return o.Key() == id.NamespacedName })
		if (interest{selector: query.Selector}).picks(write.Object) {
			objects = append(objects, write.Object)
		}
	}
	slices.SortFunc(objects, byKey)
	return objects
}

// isImagined reports whether the API server cannot judge a write, because only this dry run has created the object
// or its namespace.
func (s *Session) isImagined(ref Ref) bool {
	namespace, _ := s.held(Ref{Resource: Resource{Kind: "Namespace"}, Key: types.NamespacedName{Name: ref.Key.Namespace}})
	object, _ := s.held(ref)
	return namespace.Verb == Created || object.Verb == Created
}

// imagine takes a write for granted as it would be sent.
func (s *Session) imagine(verb Verb, ref Ref, body []byte) (*Object, error) {
	object, err := parseObject(ref.Resource, gjson.ParseBytes(body))
	if err == nil {
		ref.Key.Name = object.Name
		s.note(verb, ref, object)
	}
	return object, err
}

// Dependency is something whose change wakes a reader.
type Dependency struct {
	Resource Resource
	// Key has no name for a list.
	Key     types.NamespacedName
	Missing bool
	// Cluster is empty for the reader's own.
	Cluster string
}

// Dependencies returns the objects and lists that the reader's last session read.
func (r *Reader) Dependencies(ctx context.Context) (all []Dependency) {
	var watches []*watch
	r.reading.Lock()
	for key, u := range r.watches {
		for t := range u.topics {
			if t.index == "" {
				all, watches = append(all, Dependency{Resource: key.resource, Key: t.key}), append(watches, u.watch)
			}
		}
	}
	others := maps.Clone(r.others)
	r.reading.Unlock()
	for i, d := range all {
		if d.Key.Name != "" {
			found, err := watches[i].read(ctx, nil, interest{key: d.Key})
			all[i].Missing = len(found) == 0 && err == nil
		}
	}
	for client, other := range others {
		for _, d := range other.Dependencies(ctx) {
			d.Cluster = client.link.cluster()
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Dependency) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}

func (d Dependency) String() string {
	switch {
	case d.Missing:
		return InCluster(describe(d.Resource.Kind, d.Key), d.Cluster) + ", which does not exist"
	case d.Key.Name != "":
		return InCluster(describe(d.Resource.Kind, d.Key), d.Cluster)
	}
	return InCluster(strings.TrimSuffix("every "+d.Resource.Kind+" in "+d.Key.Namespace, " in "), d.Cluster)
}

// Resources returns the kinds that the reader's last session read.
func (r *Reader) Resources() (resources []Resource) {
	r.reading.Lock()
	defer r.reading.Unlock()
	for key := range r.watches {
		if !slices.Contains(resources, key.resource) {
			resources = append(resources, key.resource)
		}
	}
	return resources
}
