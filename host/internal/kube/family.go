package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/children"
)

// sideBySide is how many requests one call sends at once.
const sideBySide = 16

// AnyNamespace as [Place.Namespace] is the whole cluster.
const AnyNamespace = "*"

// ErrParentChanged means that the pass worked from a parent that has since changed. Another pass is on its way.
var ErrParentChanged = Errorf(metav1.StatusReasonConflict, "the object changed during the pass")

// Place is where a type keeps children of one kind.
type Place struct {
	APIVersion, Kind string
	// Namespace is a namespace, [AnyNamespace], or empty for the parent's own.
	Namespace string
	// Name narrows the place to one name.
	Name string
	// Fleet is set for a place in other clusters than the parent's.
	Fleet bool
	// ServiceAccount is whom the children were applied as, and are looked for as.
	ServiceAccount string
}

// Ledger is what must be stored before a child is, so that the child can always be found and deleted.
type Ledger interface {
	// Places returns where the type's children may be.
	Places() []Place
	RecordPlaces(ctx context.Context, places []Place) error
	// HoldParent stores the type's finalizer on the parent.
	HoldParent(ctx context.Context) error
	// MayApply reports whether any plugin of the pass is granted that, in any place.
	MayApply(Resource) bool
	// Accounts returns whom each plugin of the pass acts as. The host is empty.
	Accounts() map[string]string
}

// Rollout is what a pass knows of the versions that it runs.
type Rollout interface {
	// IsUnproven reports whether any of them may yet be rolled back.
	IsUnproven() bool
	// LastGoodDeletes reports whether the last good versions, given the parent now, delete an object. The cluster is
	// empty for the parent's own.
	LastGoodDeletes(ctx context.Context, cluster string, object Identity) bool
}

// Family is one parent's children during one pass.
type Family struct {
	// session is that of the children's cluster.
	session *Session
	*household
	id      string
	ledger  Ledger
	applied map[Identity]Author // by the first phase to apply each
	// read holds the objects that phases have asked for by name.
	read sets.Set[Identity]
	// unwanted holds what pruning decided for each child that was not applied.
	unwanted map[Identity]children.Decision
}

// household is what a parent's families in all clusters share.
type household struct {
	home     *Session
	resource Resource
	parent   *Object
	// wanted holds the UIDs of the children that were applied in other clusters. Two of those may be one.
	wanted  sync.Map
	rollout Rollout

	mu      sync.Mutex
	notices []Notice
}

// Family returns the children of a parent under the provides entry with the given name.
func (s *Session) Family(resource Resource, parent *Object, provider string, ledger Ledger, rollout Rollout) *Family {
	return &Family{
		session: s, household: &household{home: s, resource: resource, parent: parent, rollout: rollout}, ledger: ledger, applied: map[Identity]Author{},
		id: familyID(provider, resource, parent.Key()),
	}
}

// In returns the parent's children in another cluster. from is the name of the parent's own, if it is in the fleet.
func (f *Family) In(session *Session, from string, ledger Ledger) *Family {
	return &Family{session: session, household: f.household, id: hash(f.id, "from", from), ledger: ledger, applied: map[Identity]Author{}}
}

func (f *Family) isAbroad() bool { return f.session.Reader != f.home.Reader }

// HomeNamespace is where an object's grants hold by default: its namespace, or for a Namespace itself.
func HomeNamespace(resource Resource, key types.NamespacedName) string {
	if resource.IsNamespace() {
		return key.Name
	}
	return key.Namespace
}

// ScopeOf returns the watch that covers a place, for an object whose home namespace is given.
func ScopeOf(resource Resource, place Place, home string) Scope {
	namespace := place.Namespace
	switch namespace {
	case "":
		namespace = home
	case AnyNamespace:
		namespace = ""
	}
	switch {
	case resource.Namespaced:
		return Scope{Namespace: namespace, Name: place.Name}
	case resource.IsNamespace() && namespace != "":
		return Scope{Name: namespace}
	}
	return Scope{Name: place.Name}
}

// SetParent tells the family of the pass's own changes to the parent.
func (f *Family) SetParent(parent *Object) { f.parent = parent }

// Applied returns the children that this pass has applied, or tried to.
func (f *Family) Applied() []Identity { return slices.Collect(maps.Keys(f.applied)) }

// Children returns the children that the caches know of. A change to any of them wakes the parent.
func (f *Family) Children(ctx context.Context) ([]Child, error) {
	return f.collect(ctx, func(ctx context.Context, resource Resource, scope Scope) ([]*Object, error) {
		if resource.Unwatchable {
			return f.listLive(ctx, resource, scope)
		}
		return f.listCached(ctx, resource, scope)
	}, false)
}

func (f *Family) listCached(ctx context.Context, resource Resource, scope Scope) ([]*Object, error) {
	key := watchKey{resource: resource, scope: scope}
	labelled, err := f.session.indexed(ctx, key, f.id)
	if err != nil {
		return nil, err
	}
	// The loss of a child's labels has woken the parent already.
	unlabelled, err := f.session.read(ctx, key, interest{index: f.parent.String(), passive: true})
	return append(labelled, unlabelled...), err
}

// NoteRead tells the family that a phase has asked for an object by name.
func (f *Family) NoteRead(ref Ref) {
	if f.read == nil {
		f.read = sets.Set[Identity]{}
	}
	f.read.Insert(ref.Identity())
}

// LiveChildren asks the API server, which also knows of a write whose answer was lost.
func (f *Family) LiveChildren(ctx context.Context) ([]Child, error) {
	return f.collect(ctx, f.listAll, false)
}

// listAll adds to a live list the children that only the cache can find, having lost their labels.
func (f *Family) listAll(ctx context.Context, resource Resource, scope Scope) ([]*Object, error) {
	live, err := f.listLive(ctx, resource, scope)
	if resource.Unwatchable {
		return live, err
	}
	cached, cacheErr := f.listCached(ctx, resource, scope)
	// An aggregated API that is down holds up only the parents that had children in it when it was last seen.
	if apierrors.IsServiceUnavailable(err) && resource.CRD == "" && cacheErr == nil && len(cached) == 0 && f.session.isAggregated(ctx, resource) {
		return nil, nil
	}
	cached = slices.DeleteFunc(cached, func(o *Object) bool { return o.Labels[labelParent] != "" })
	return append(live, cached...), err
}

func (f *Family) listLive(ctx context.Context, resource Resource, scope Scope) (objects []*Object, err error) {
	query := listQuery{resource: resource, scope: scope, selector: labelParent + "=" + f.id, metadataOnly: true}
	_, err = f.session.client.listLive(ctx, query, func(o *Object) { objects = append(objects, o) })
	return objects, err
}

// Repair gives children back the label that names their parent, and points their owner references at its present UID,
// as after a restore. The only error is [ErrParentChanged]: a child that cannot be repaired affects only itself.
func (f *Family) Repair(ctx context.Context, found []Child) error {
	return each(found, func(child Child) error {
		if child.DeletionTimestamp != nil || f.hasOtherController(child.Object) && child.lifecycle() == children.Owned {
			return nil
		}
		var err error
		want := marks{labels: map[string]string{labelParent: f.id}}
		switch {
		case child.lifecycle() == children.Owned:
			want.owner = f.controllerRef()
			_, err = f.mend(ctx, child, want)
		case child.Labels[labelParent] != f.id:
			_, err = f.patchMetadata(ctx, child, &metadataPatch{Labels: map[string]*string{labelParent: &f.id}})
		}
		if errors.Is(err, ErrParentChanged) {
			return err
		}
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) { // either change wakes the parent
			f.notify(Notice{What: RepairFailed, Child: child.Identity(), Detail: err.Error()})
		}
		return nil
	})
}

// hasOtherController leaves out a controller that the plugin itself has named.
func (f *Family) hasOtherController(o *Object) bool {
	controller := metav1.GetControllerOfNoCopy(o)
	if controller == nil || f.namesParent(*controller) {
		return false
	}
	return !f.isChild(o) || !strings.Contains(o.owned, string(controller.UID))
}

func (f *Family) describeStored(child Child) children.Stored {
	return children.Stored{
		Kind:            child.ref.Resource.GroupKind(),
		Relation:        children.Child,
		Lifecycle:       child.lifecycle(),
		CreateOnly:      child.Annotations[annotationCreateOnly] == "true",
		OtherController: f.hasOtherController(child.Object),
		Deleting:        child.DeletionTimestamp != nil,
		Custom:          child.ref.Resource.CRD != "",
	}
}

// decide asks the last good versions only if the decision hangs on their answer, since that costs a dry run.
func (f *Family) decide(ctx context.Context, id Identity, wanted *children.Wanted, stored children.Stored, pass children.Pass) children.Decision {
	pass.Unproven = f.rollout.IsUnproven()
	decision := children.Decide(wanted, &stored, pass)
	if decision.Reason != children.NotProven || pass.PruningHeld {
		return decision
	}
	pass.LastGoodDeletes = f.rollout.LastGoodDeletes(AsHost(ctx), f.cluster(), id)
	return children.Decide(wanted, &stored, pass)
}

// cluster is the name of the children's, or empty if that is the parent's.
func (f *Family) cluster() string {
	if !f.isAbroad() {
		return ""
	}
	return f.session.client.link.cluster()
}

// mend gives a child the marks without touching the rest of it.
func (f *Family) mend(ctx context.Context, child Child, want marks) (*Object, error) {
	patch := f.patchFor(child.Object, want)
	if patch == nil {
		return child.Object, nil
	}
	if err := f.mayOwn(ctx, child.Object, want); err != nil {
		return nil, err
	}
	return f.patchMetadata(ctx, child, patch)
}

// mayOwn guards against putting back an owner reference that --cascade=orphan has just removed.
func (f *Family) mayOwn(ctx context.Context, child *Object, want marks) error {
	if want.owner == nil || f.ownedByParent(child) {
		return nil
	}
	live, err := f.home.client.GetLive(AsHost(ctx), f.resource, f.parent.Key())
	if err == nil && (live == nil || live.UID != f.parent.UID || live.DeletionTimestamp != nil) {
		return ErrParentChanged
	}
	return err
}

func (f *Family) patchMetadata(ctx context.Context, child Child, patch *metadataPatch) (*Object, error) {
	data, err := json.Marshal(map[string]*metadataPatch{"metadata": patch})
	if err != nil {
		return nil, err
	}
	return f.session.Patch(As(ctx, child.account), child.ref, Patch{Type: types.MergePatchType, Data: data, IfVersion: child.ResourceVersion})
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
