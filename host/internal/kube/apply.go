package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
)

// Application is one call to apply children.
type Application struct {
	Author  Author
	Options abi.ApplyOptions
	// Superseded reports whether another plugin's phase is out of the pipeline, so that its children may be taken.
	Superseded func(Author) bool
	Items      []*Item
}

// Item is one object of an [Application]. Apply skips it if Err is set, and otherwise sets Stored or Err, or
// neither if the failure of another held it back.
type Item struct {
	Manifest *Manifest
	Ref      Ref
	Place    Place
	// AdoptErr and DeleteErr are why the object may not be adopted, or deleted.
	AdoptErr, DeleteErr error

	Stored *Object
	Err    error

	// author is the first phase of the pass to apply it.
	author Author
	wanted children.Wanted
	// owner is the reference to the parent that the plugin wrote, if it did.
	owner *metav1.OwnerReference
	// wouldLose and widened are the marks of those names, for a CRD.
	wouldLose string
	widened   bool
	// compared is the manifest without its ignored fields, and applied the hash of that.
	compared map[string]any
	applied  string
	// changes is set if the object exists and was last given something else.
	changes bool
}

// waves orders the kinds that others depend on, or that would get in their way. The rest are wave 0.
var waves = map[schema.GroupKind]int{
	{Kind: "Namespace"}: -2, CRDs.GroupKind(): -2,
	{Kind: "ServiceAccount"}: -1, {Group: "scheduling.k8s.io", Kind: "PriorityClass"}: -1,
	{Group: "rbac.authorization.k8s.io", Kind: "Role"}: -1, {Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}: -1,
	{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}:   1,
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}: 1,
	apiServices.GroupKind(): 1,
}

// Apply makes the items children of the parent. It fails as a whole only on bad options.
func (f *Family) Apply(ctx context.Context, a Application) error {
	ignored, err := parseFieldPaths(a.Options.IgnoreFields)
	if err != nil {
		return err
	}
	ready := f.prepare(ctx, a, ignored)
	if a.Options.CheckFirst && !f.passesCheck(ctx, a, ready, ignored) {
		return nil
	}
	byWave := map[int][]*Item{}
	for _, item := range ready {
		wave := waves[item.Ref.Resource.GroupKind()]
		byWave[wave] = append(byWave[wave], item)
	}
	for wave := -2; wave <= 1; wave++ {
		_ = each(byWave[wave], func(item *Item) error {
			if item.Stored, item.Err = f.applyItem(ctx, a, item, ignored); item.Stored != nil && f.isAbroad() {
				f.wanted.Store(item.Stored.UID, nil)
			}
			return nil
		})
	}
	return nil
}

// prepare does all that must come before the items are written, and returns those that may be.
func (f *Family) prepare(ctx context.Context, a Application, ignored []fieldPath) []*Item {
	ready := slices.Clone(a.Items)
	step := func(run func([]*Item, func(*Item) error) error, work func(*Item) error) {
		_ = run(ready, func(item *Item) error {
			if item.Err == nil {
				item.Err = work(item)
			}
			return nil
		})
		ready = slices.DeleteFunc(ready, func(item *Item) bool { return item.Err != nil })
	}
	inCall := map[Identity]bool{}
	step(inTurn, func(item *Item) error { return f.admit(a, item, inCall) })
	study := inTurn[*Item]
	if len(ready) > sideBySide {
		study = each // each new kind waits for its watch
	}
	step(study, func(item *Item) error { return f.study(ctx, a, item, ignored) })

	var places []Place
	for _, item := range ready {
		id := item.identity()
		if _, again := f.applied[id]; !again {
			f.applied[id] = a.Author
		}
		item.author = f.applied[id]
		item.wanted = children.Wanted{
			Lifecycle: f.lifecycleOf(item, a.Options), CreateOnly: a.Options.CreateOnly, Adopt: a.Options.Adopt, Recreate: a.Options.Recreate,
		}
		f.vetOwner(item)
		item.Place.Fleet, item.Place.ServiceAccount = f.isAbroad(), f.session.client.accountOf(ctx)
		places = append(places, item.Place)
	}
	recorded := f.ledger.RecordPlaces(AsHost(ctx), places)
	step(inTurn, func(item *Item) error {
		if recorded != nil || item.wanted.Lifecycle != children.Tracked {
			return recorded
		}
		return f.ledger.HoldParent(AsHost(ctx))
	})
	return ready
}

func inTurn[T any](items []T, work func(T) error) (err error) {
	for _, item := range items {
		err = errors.Join(err, work(item))
	}
	return err
}

func (item *Item) identity() Identity { return item.Ref.Identity() }

func (f *Family) admit(a Application, item *Item, inCall map[Identity]bool) error {
	id := item.identity()
	switch author, again := f.applied[id]; {
	case inCall[id]:
		return Errorf(metav1.StatusReasonBadRequest, "it is in the request twice")
	case item.Ref.Resource.Unlistable:
		return Errorf(metav1.StatusReasonBadRequest, "the API server cannot list that kind, so the host could not track it as a child; use kube_create")
	case id == identityOf(f.parent) && !f.isAbroad():
		return Errorf(metav1.StatusReasonBadRequest, "an object cannot be its own child; patch it instead")
	case again && author.Plugin != a.Author.Plugin:
		return childOf(author)
	}
	inCall[id] = true
	return nil
}

// study works out what is to be applied, and how that stands to the cached object.
func (f *Family) study(ctx context.Context, a Application, item *Item, ignored []fieldPath) error {
	if err := f.normalize(item); err != nil {
		return err
	}
	if err := item.hash(ignored); err != nil {
		return err
	}
	live, err := f.session.Metadata(ctx, item.Ref)
	if live == nil {
		return err
	}
	if f.isAbroad() {
		f.wanted.Store(live.UID, nil)
	}
	if f.relationOf(a, live) == children.OtherPluginsChild {
		return childOf(Child{Object: live}.Author())
	}
	if live.Annotations[annotationApplied] == item.applied {
		item.widened = live.Annotations[annotationWidened] == "true" && f.rollout.IsUnproven()
		return nil
	}
	heldOwners := f.holdNewOwners(item, live)
	if live.CRD != nil && !a.Options.CreateOnly {
		err = f.protectCRD(ctx, a, item, live)
	}
	if err == nil && (heldOwners || live.CRD != nil) {
		err = item.hash(ignored)
	}
	item.changes = live.Annotations[annotationApplied] != item.applied
	return err
}

// holdNewOwners keeps an unproven version from giving an object another owner, and reports whether it tried. If that
// owner does not exist, the garbage collector takes the object.
func (f *Family) holdNewOwners(item *Item, live *Object) bool {
	owners := item.Manifest.GetOwnerReferences()
	if len(owners) == 0 || !f.rollout.IsUnproven() {
		return false
	}
	kept := slices.DeleteFunc(slices.Clone(owners), func(owner metav1.OwnerReference) bool { return !hasOwnerWithUID(live, owner.UID) })
	if len(kept) == len(owners) {
		return false
	}
	if len(kept) == 0 {
		kept = nil // which removes the field
	}
	item.Manifest.SetOwnerReferences(kept)
	f.notify(Notice{What: ProtectionKept, Child: item.identity()})
	return true
}

func (item *Item) hash(ignored []fieldPath) error {
	item.compared = withStored(item.Manifest.Object, ignored, nil, nil)
	canonical, err := json.Marshal(item.compared)
	item.applied = hash(string(canonical))
	return err
}

func childOf(author Author) error {
	return Errorf(metav1.StatusReasonConflict, "it is the child of plugin %s, phase %s; change it through that plugin's state", author.Plugin, author.Phase)
}

func (f *Family) lifecycleOf(item *Item, options abi.ApplyOptions) children.Lifecycle {
	// Deleting either of these deletes everything in it.
	retain := item.Ref.Resource.IsNamespace() || item.Ref.Resource.GroupKind() == CRDs.GroupKind()
	if options.Retain != nil {
		retain = *options.Retain
	}
	wantsOwner := options.OwnerReference == nil || *options.OwnerReference
	hasOtherController := metav1.GetControllerOfNoCopy(item.Manifest) != nil
	switch {
	case retain:
		return children.Retained
	case wantsOwner && f.canOwn(item.Ref) && !hasOtherController:
		return children.Owned
	}
	return children.Tracked
}

// canOwn reports whether Kubernetes lets the parent be an owner of the object.
func (f *Family) canOwn(ref Ref) bool {
	return !f.isAbroad() && (!f.resource.Namespaced || ref.Key.Namespace == f.parent.Namespace)
}

// vetOwner drops a reference to the parent that would have the garbage collector take a child that is to stay.
func (f *Family) vetOwner(item *Item) {
	var why string
	switch {
	case item.owner == nil:
		return
	case item.wanted.Lifecycle.IsKept():
		why = "it is retained, and Kubernetes would delete it with its parent; apply it with retain: false"
	case !f.canOwn(item.Ref):
		why = "an owner must be in the same cluster and namespace; the host deletes it with its parent all the same"
	default:
		return
	}
	item.owner = nil
	f.notify(Notice{What: OwnerDropped, Child: item.identity(), Detail: why})
}
