// Package childset carries out what package children decides: it finds, applies, repairs, prunes and releases the
// children of one parent, and owns the marks on them. It calls packages children, drift, installer and session.
//
// A [Set] belongs to one pass. The lock on its notices is never held during another call.
package childset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// sideBySide is how many requests one call sends at once.
const sideBySide = 16

// ErrParentChanged means that the pass worked from a parent that has since changed. Another pass is on its way.
var ErrParentChanged = kube.Errorf(metav1.StatusReasonConflict, "the object changed during the pass")

// Plugins is what a pass knows of the versions that it runs.
type Plugins interface {
	// Identities returns whom each of them acts as, by plugin.
	Identities() map[string]kube.Identity
	// MayApply reports whether any of them is granted that, in any place.
	MayApply(kube.Resource) bool
	// IsUnproven reports whether any of them may yet be rolled back.
	IsUnproven() bool
	// LastGoodDeletes reports whether the last good versions, given the parent now, delete an object. The cluster is
	// empty for the parent's own.
	LastGoodDeletes(ctx context.Context, cluster string, object kube.ObjectID) bool
}

// Parent is the reconciled object.
type Parent struct {
	// Session is the host's, in the parent's cluster.
	Session  *session.Session
	Resource kube.Resource
	Object   *kube.Object
	// Provider is the name of the provides entry that it is reconciled under.
	Provider string
}

// Set is one parent's children in one cluster, during one pass.
type Set struct {
	parent    *Parent
	plugins   Plugins
	inventory Inventory
	shared    *shared
	// session is the host's, in the children's cluster. cluster is the name of that, unless it is the parent's.
	session *session.Session
	cluster string
	// id is in the label of each child.
	id string

	applied map[kube.ObjectID]Author // by the first phase to apply each
	// read holds the objects that phases have asked for by name.
	read sets.Set[kube.ObjectID]
	// unwanted holds what pruning decided for each child that was not applied.
	unwanted map[kube.ObjectID]children.Decision
}

// shared is what a parent's sets in all clusters have in common.
type shared struct {
	// remoteUIDs are those of the children that were applied in other clusters. Two names may stand for one cluster.
	remoteUIDs sync.Map
	// earlier is from the last pass, and settled for the next.
	earlier, settled Settled

	mu      sync.Mutex
	notices []Notice
}

// New returns the children in the parent's own cluster.
func New(parent Parent, inventory Inventory, plugins Plugins) *Set {
	return &Set{
		parent:    &parent,
		plugins:   plugins,
		inventory: inventory,
		shared:    &shared{},
		session:   parent.Session,
		id:        setID(parent.Provider, parent.Resource, parent.Object.Key()),
		applied:   map[kube.ObjectID]Author{},
	}
}

// In returns the parent's children in another cluster. from is the name of the parent's own, if it is in the fleet.
func (s *Set) In(there *session.Session, from string, inventory Inventory) *Set {
	return &Set{
		parent:    s.parent,
		plugins:   s.plugins,
		inventory: inventory,
		shared:    s.shared,
		session:   there,
		cluster:   there.Cache().Connection().Cluster(),
		id:        hash(s.id, "from", from),
		applied:   map[kube.ObjectID]Author{},
	}
}

// Session is the host's, in the children's cluster.
func (s *Set) Session() *session.Session { return s.session }

func (s *Set) isRemote() bool { return s.cluster != "" }

func (p *Parent) ref() kube.Ref { return kube.Ref{Resource: p.Resource, Key: p.Object.Key()} }

// Parent is the object as the set knows it.
func (s *Set) Parent() *kube.Object { return s.parent.Object }

// SetParent tells the set of the pass's own changes to the parent.
func (s *Set) SetParent(parent *kube.Object) { s.parent.Object = parent }

// Applied returns the children that this pass has applied, or tried to.
func (s *Set) Applied() []kube.ObjectID { return slices.Collect(maps.Keys(s.applied)) }

// NoteRead tells the set that a phase has asked for an object by name.
func (s *Set) NoteRead(ref kube.Ref) {
	if s.read == nil {
		s.read = sets.Set[kube.ObjectID]{}
	}
	s.read.Insert(ref.ID())
}

// hasOtherController leaves out a controller that the plugin itself has named.
func (s *Set) hasOtherController(o *kube.Object) bool {
	controller := metav1.GetControllerOfNoCopy(o)
	if controller == nil || s.namesParent(*controller) {
		return false
	}
	return !s.isChild(o) || !strings.Contains(o.Managers.Applied, string(controller.UID))
}

func (s *Set) describeStored(child Child) children.Stored {
	return children.Stored{
		Kind:            child.ref.Resource.GroupKind(),
		Relation:        children.Child,
		Lifecycle:       child.lifecycle(),
		CreateOnly:      child.Annotations[annotationCreateOnly] == "true",
		OtherController: s.hasOtherController(child.Object),
		Deleting:        child.DeletionTimestamp != nil,
		Custom:          child.ref.Resource.CRD != "",
	}
}

// decide asks the last good versions only if the decision hangs on their answer, since that costs a dry run.
func (s *Set) decide(ctx context.Context, id kube.ObjectID, wanted *children.Wanted, stored children.Stored, pass children.Pass) children.Decision {
	pass.Unproven = s.plugins.IsUnproven()
	decision := children.Decide(wanted, &stored, pass)
	if decision.Reason != children.NotProven || pass.PruningHeld {
		return decision
	}
	pass.LastGoodDeletes = s.plugins.LastGoodDeletes(ctx, s.cluster, id)
	return children.Decide(wanted, &stored, pass)
}

// each does the work side by side, all of it whatever fails.
func each[T any](items []T, work func(T) error) error {
	if len(items) == 1 {
		return work(items[0])
	}
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for i, item := range items {
		group.Go(func() error {
			failures[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(failures...)
}
