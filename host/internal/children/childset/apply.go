package childset

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/drift"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Application is one call to apply children.
type Application struct {
	Author Author
	// Identity is whom the children are written as.
	Identity kube.Identity
	Options  abi.ApplyOptions
	// Superseded reports whether another plugin's phase is out of the pipeline, so that its children may be taken.
	Superseded func(Author) bool
	// IsResultUnseen is set if the plugin is not given the stored objects.
	IsResultUnseen bool
	// Items come from [Set.Add].
	Items []*Item

	digest uint64
}

// Item is one object of an [Application]. Apply skips it if Err is set, and otherwise sets Stored or Err, or
// neither if the failure of another held it back.
type Item struct {
	// Name is as the manifest has it.
	Name  abi.ObjectRef
	Ref   kube.Ref
	Entry InventoryEntry
	// AdoptErr and DeleteErr are why the object may not be adopted, or deleted.
	AdoptErr, DeleteErr error

	Stored *kube.Object
	Err    error

	raw    []byte
	digest digest
	// manifest is nil until it is needed.
	manifest *Manifest
	// isSettled is set once it is known to need nothing.
	isSettled bool
	// author is the first phase of the pass to apply it, and isRepeated is set if that was in an earlier call.
	author     Author
	isRepeated bool
	wanted     children.Wanted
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
	// isPlain is set if it was last given just this, and the host has nothing to say about the manifest.
	isPlain bool
}

// waves orders the kinds that others depend on, or that would get in their way. The rest are wave 0.
var waves = map[schema.GroupKind]int{
	{Kind: "Namespace"}: -2, kube.CRDs.GroupKind(): -2,
	{Kind: "ServiceAccount"}: -1, {Group: "scheduling.k8s.io", Kind: "PriorityClass"}: -1,
	{Group: "rbac.authorization.k8s.io", Kind: "Role"}: -1, {Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}: -1,
	{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}:   1,
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}: 1,
	kube.APIServices.GroupKind(): 1,
}

// applier carries out one [Application].
type applier struct {
	set     *Set
	request Application
	// session acts as the plugin.
	session *session.Session
	ignored []drift.Path
	// isCheck is set in the trial run of option checkFirst.
	isCheck bool
	// isUnproven is as it was when the call began.
	isUnproven bool
}

// Apply makes the items children of the parent. It fails as a whole only on bad options.
func (s *Set) Apply(ctx context.Context, request Application) error {
	ignored, err := drift.ParsePaths(request.Options.IgnoreFields)
	if err != nil {
		return kube.Errorf(metav1.StatusReasonBadRequest, "%v", err)
	}
	a := &applier{set: s, request: request, session: s.session.As(request.Identity), ignored: ignored, isUnproven: s.plugins.IsUnproven()}
	ready := a.prepare(ctx)
	if request.Options.CheckFirst && !a.passesCheck(ctx, ready) {
		for _, item := range ready {
			item.Stored = nil
		}
		return nil
	}
	byWave := map[int][]*Item{}
	for _, item := range ready {
		if !item.isSettled {
			wave := waves[item.Ref.Resource.GroupKind()]
			byWave[wave] = append(byWave[wave], item)
		}
	}
	for wave := -2; wave <= 1; wave++ {
		_ = each(byWave[wave], func(item *Item) error {
			item.Stored, item.Err = a.applyItem(ctx, item)
			a.noteUID(item.Stored)
			return nil
		})
	}
	a.remember(ready)
	return nil
}

// noteUID keeps an object, which may be nil, from being pruned under another name of its cluster.
func (a *applier) noteUID(o *kube.Object) {
	if o != nil && a.set.isRemote() {
		a.set.shared.remoteUIDs.Store(o.UID, nil)
	}
}

// lookUp returns the cached object, perhaps with no body, and has the parent woken by a change that could matter.
func (a *applier) lookUp(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	if a.request.IsResultUnseen {
		return a.session.Applied(ctx, ref)
	}
	return a.session.Metadata(ctx, ref)
}

func (a *applier) notify(notice Notice) {
	if !a.isCheck {
		a.set.notify(notice)
	}
}

// dryRun returns an applier whose writes the API server only checks.
func (a *applier) dryRun() *applier {
	return &applier{set: a.set, request: a.request, session: a.session.DryRun(), ignored: a.ignored, isCheck: true}
}

// prepare does all that must come before the items are written, and returns those that may be.
func (a *applier) prepare(ctx context.Context) []*Item {
	var unsettled []*Item
	inCall := make(map[kube.ObjectID]bool, len(a.request.Items))
	for _, item := range a.request.Items {
		if item.Err == nil {
			item.Err = a.admit(item, inCall)
		}
		if item.Err != nil {
			continue
		}
		a.recall(ctx, item)
		a.noteUID(item.Stored)
		if !item.isSettled {
			unsettled = append(unsettled, item)
		}
	}
	a.studyAll(ctx, unsettled)
	hasFailed := func(item *Item) bool { return item.Err != nil }
	ready := slices.DeleteFunc(slices.Clone(a.request.Items), hasFailed)

	options := a.request.Options
	var entries []InventoryEntry
	for _, item := range ready {
		if !item.isRepeated {
			a.set.applied[item.Ref.ID()] = a.request.Author
		}
		if !item.isSettled {
			item.author = a.set.applied[item.Ref.ID()]
			item.wanted = children.Wanted{
				Lifecycle: a.set.lifecycleOf(item, options), CreateOnly: options.CreateOnly, Adopt: options.Adopt, Recreate: options.Recreate,
			}
			a.set.vetOwner(item)
		}
		item.Entry.Fleet = a.set.isRemote()
		item.Entry.ServiceAccount = a.session.Identity().Account()
		if !slices.Contains(entries, item.Entry) {
			entries = append(entries, item.Entry)
		}
	}
	recorded := a.set.inventory.Record(ctx, entries)
	for _, item := range ready {
		item.Err = recorded
		if recorded == nil && item.wanted.Lifecycle == children.Tracked {
			item.Err = a.set.inventory.AddFinalizer(ctx)
		}
	}
	return slices.DeleteFunc(ready, hasFailed)
}

// studyAll takes many items side by side, since each new kind waits for its watch. A few are quicker in turn.
func (a *applier) studyAll(ctx context.Context, items []*Item) {
	if len(items) <= sideBySide {
		for _, item := range items {
			item.Err = a.study(ctx, item)
		}
		return
	}
	_ = each(items, func(item *Item) error {
		item.Err = a.study(ctx, item)
		return nil
	})
}

func (a *applier) admit(item *Item, inCall map[kube.ObjectID]bool) error {
	id := item.Ref.ID()
	author, again := a.set.applied[id]
	item.isRepeated = again
	switch {
	case inCall[id]:
		return kube.Errorf(metav1.StatusReasonBadRequest, "it is in the request twice")
	case item.Ref.Resource.Unlistable:
		return kube.Errorf(metav1.StatusReasonBadRequest, "the API server cannot list that kind, so the host could not track it as a child; use kube_create")
	case id == a.set.parent.Object.ID() && !a.set.isRemote():
		return kube.Errorf(metav1.StatusReasonBadRequest, "an object cannot be its own child; patch it instead")
	case again && author.Plugin != a.request.Author.Plugin:
		return childOf(author)
	}
	inCall[id] = true
	return nil
}

// study works out what is to be applied, and how that stands to the cached object.
func (a *applier) study(ctx context.Context, item *Item) error {
	if err := a.set.normalize(item); err != nil {
		return err
	}
	if err := item.hash(a.ignored); err != nil {
		return err
	}
	live, err := a.lookUp(ctx, item.Ref)
	if live == nil {
		return err
	}
	a.noteUID(live)
	if a.relationOf(live) == children.OtherPluginsChild {
		return childOf(Child{Object: live}.Author())
	}
	if live.Annotations[annotationApplied] == item.applied {
		item.widened = live.Annotations[annotationWidened] == "true" && a.set.plugins.IsUnproven()
		item.isPlain = item.owner == nil && live.Labels[labelPlugin] == a.request.Author.Plugin
		return nil
	}
	heldOwners := a.holdNewOwners(item, live)
	if live.CRD != nil && !a.request.Options.CreateOnly {
		err = a.protectCRD(ctx, item, live)
	}
	if err == nil && (heldOwners || live.CRD != nil) {
		err = item.hash(a.ignored)
	}
	item.changes = live.Annotations[annotationApplied] != item.applied
	return err
}

// holdNewOwners keeps an unproven version from giving an object another owner, and reports whether it tried. If that
// owner does not exist, the garbage collector takes the object.
func (a *applier) holdNewOwners(item *Item, live *kube.Object) bool {
	owners := item.manifest.GetOwnerReferences()
	if len(owners) == 0 || !a.set.plugins.IsUnproven() {
		return false
	}
	kept := slices.DeleteFunc(slices.Clone(owners), func(owner metav1.OwnerReference) bool { return !live.HasOwner(owner.UID) })
	if len(kept) == len(owners) {
		return false
	}
	if len(kept) == 0 {
		kept = nil // which removes the field
	}
	item.manifest.SetOwnerReferences(kept)
	a.notify(Notice{What: ProtectionKept, Child: item.Ref.ID()})
	return true
}

func (item *Item) hash(ignored []drift.Path) error {
	item.compared = drift.WithStored(item.manifest.Object, ignored, nil, "")
	canonical, err := json.Marshal(item.compared)
	item.applied = hash(string(canonical))
	return err
}

func childOf(author Author) error {
	return kube.Errorf(metav1.StatusReasonConflict, "it is the child of plugin %s, phase %s; change it through that plugin's state", author.Plugin, author.Phase)
}

func (s *Set) lifecycleOf(item *Item, options abi.ApplyOptions) children.Lifecycle {
	// Deleting either of these deletes everything in it.
	retain := item.Ref.Resource.IsNamespace() || item.Ref.Resource.GroupKind() == kube.CRDs.GroupKind()
	if options.Retain != nil {
		retain = *options.Retain
	}
	wantsOwner := options.OwnerReference == nil || *options.OwnerReference
	hasOtherController := metav1.GetControllerOfNoCopy(item.manifest) != nil
	switch {
	case retain:
		return children.Retained
	case wantsOwner && s.canOwn(item.Ref) && !hasOtherController:
		return children.Owned
	}
	return children.Tracked
}

// canOwn reports whether Kubernetes lets the parent be an owner of the object.
func (s *Set) canOwn(ref kube.Ref) bool {
	return !s.isRemote() && (!s.parent.Resource.Namespaced || ref.Key.Namespace == s.parent.Object.Namespace)
}

// vetOwner drops a reference to the parent that would have the garbage collector take a child that is to stay.
func (s *Set) vetOwner(item *Item) {
	var why string
	switch {
	case item.owner == nil:
		return
	case item.wanted.Lifecycle.IsKept():
		why = "it is retained, and Kubernetes would delete it with its parent; apply it with retain: false"
	case !s.canOwn(item.Ref):
		why = "an owner must be in the same cluster and namespace; the host deletes it with its parent all the same"
	default:
		return
	}
	item.owner = nil
	s.notify(Notice{What: OwnerDropped, Child: item.Ref.ID(), Detail: why})
}
