// Package children decides what becomes of one child: from what a pass wants and what is stored, whether to create,
// update, keep, prune or refuse. It is one pure function, [Decide], and calls no other package of the host.
package children

import "k8s.io/apimachinery/pkg/runtime/schema"

// Lifecycle is what becomes of a child that is no longer wanted. Its values are stored on the child.
type Lifecycle string

// The lifecycles.
const (
	// Owned children are deleted, and have an owner reference.
	Owned Lifecycle = "owned"
	// Tracked children are deleted by the host, which holds a finalizer on the parent for that.
	Tracked Lifecycle = "tracked"
	// Retained children are kept.
	Retained Lifecycle = "retained"
	// Left children are kept and no longer applied, so that another parent may adopt them.
	Left Lifecycle = "left"
)

// IsKept errs on the side of keeping a child whose lifecycle is missing or of a later format.
func (l Lifecycle) IsKept() bool { return l != Owned && l != Tracked }

// Relation is how a stored object stands to the parent.
type Relation int

// The relations.
const (
	// Unclaimed objects are nobody's child.
	Unclaimed Relation = iota
	// Child objects bear the parent's marks.
	Child
	// OtherPluginsChild objects do too, from a phase of another plugin that is still in the pipeline.
	OtherPluginsChild
	// OtherParentsChild objects bear the marks of another parent.
	OtherParentsChild
	// Abandoned objects were retained by another parent, which is gone or no longer applies them.
	Abandoned
)

// Wanted is a child as the pass applies it.
type Wanted struct {
	Lifecycle Lifecycle
	// CreateOnly, Adopt and Recreate are the options of those names.
	CreateOnly, Adopt, Recreate bool
}

// Stored is the object of that name in the cluster.
type Stored struct {
	Kind      schema.GroupKind
	Relation  Relation
	Lifecycle Lifecycle
	// CreateOnly is set if it was last applied so.
	CreateOnly bool
	// OtherController is set if its controller is not the parent.
	OtherController bool
	Deleting        bool
	// UpToDate is set if it is as wanted.
	UpToDate bool
	// Immutable is set once the API server has refused to make it so.
	Immutable bool
	// Custom is set if a CRD defines its kind, and EphemeralClaims if its Pods take claims with them when they go.
	Custom, EphemeralClaims bool
	// OwnsChildren is set if another child names it as an owner.
	OwnsChildren bool
}

// Pass is what the pass knows beyond one child. The zero value prunes what is not wanted.
type Pass struct {
	// Unproven is set if a version has a part in the pass that may yet be rolled back.
	Unproven bool
	// ParentGoes is set once the delete phases have finished.
	ParentGoes bool
	// ReadByName is set if a phase asked for the child.
	ReadByName bool
	// PhaseIncomplete is set if the child's phase did not run, or may have applied less than it meant to.
	PhaseIncomplete bool
	// PluginMissing is set if the parent has children of a plugin that is neither loaded nor deleted.
	PluginMissing bool
	// PluginDeleted is set if the child's own plugin was deleted on purpose, which is to ask for its children to go.
	PluginDeleted bool
	// PruningHeld is set if it may be a change of version, and not of the parent, that has dropped the child.
	PruningHeld bool
	// LastGoodDeletes is set if the last good version, given the same parent now, deletes the child too.
	LastGoodDeletes bool
}

// Action is what to do with a child.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Adopt is an update of an object that is not a child yet.
	Adopt Action = "adopt"
	// Keep leaves all but the marks as they are.
	Keep     Action = "keep"
	Recreate Action = "recreate"
	Prune    Action = "prune"
	// Leave marks a retained child as no longer applied.
	Leave Action = "leave"
	// Release takes the marks off a child that another controller has taken.
	Release Action = "release"
	Refuse  Action = "refuse"
)

// Reason is why a child is refused, or kept though it is not wanted.
type Reason string

// The reasons.
const (
	OfOtherPlugin     Reason = "OfOtherPlugin"
	OfOtherParent     Reason = "OfOtherParent"
	OfOtherController Reason = "OfOtherController"
	NotAChild         Reason = "NotAChild"
	IsImmutable       Reason = "IsImmutable"
	HoldsData         Reason = "HoldsData"
	NotProven         Reason = "NotProven"
	PluginMissing     Reason = "PluginMissing"
	PhaseIncomplete   Reason = "PhaseIncomplete"
)

// Decision is what becomes of a child.
type Decision struct {
	Action Action
	Reason Reason
	// Lifecycle and CreateOnly are the marks that a wanted child gets.
	Lifecycle  Lifecycle
	CreateOnly bool
	// Held is set if more will be done once the version is proven, or the missing plugin is loaded.
	Held bool
	// OrphanDependents is set if what a recreated child owns must outlive it.
	OrphanDependents bool
}

// Decide says what becomes of a child. wanted is nil if the pass has not applied it, and stored if it does not exist.
func Decide(wanted *Wanted, stored *Stored, pass Pass) Decision {
	switch {
	case wanted == nil && stored == nil:
		return Decision{Action: Keep}
	case wanted == nil:
		return decideUnwanted(*stored, pass)
	case stored == nil:
		return Decision{Action: Create, Lifecycle: wanted.Lifecycle, CreateOnly: wanted.CreateOnly}
	}
	if reason := refusal(*wanted, *stored); reason != "" {
		return Decision{Action: Refuse, Reason: reason}
	}

	decision := marksFor(*wanted, *stored, pass)
	switch {
	case stored.Relation != Child:
		decision.Action = Adopt
	case stored.UpToDate || decision.CreateOnly:
		decision.Action = Keep
	default:
		decision.Action = Update
	}
	if stored.Immutable && !decision.CreateOnly && decision.Action != Keep {
		return decideImmutable(decision, *wanted, *stored, pass)
	}
	return decision
}

// refusal returns why the parent may not write a stored object, or "".
func refusal(wanted Wanted, stored Stored) Reason {
	switch {
	case stored.Relation == OtherPluginsChild:
		return OfOtherPlugin
	case stored.Relation == OtherParentsChild, stored.Relation == Abandoned && !wanted.Adopt:
		return OfOtherParent
	case stored.Relation == Child:
		// A child that has no owner reference from the host may well have a controller, as those of Cluster API get.
		if stored.OtherController && wanted.Lifecycle == Owned {
			return OfOtherController
		}
	case stored.OtherController:
		return OfOtherController
	case !wanted.Adopt:
		return NotAChild
	}
	return ""
}

// marksFor lets an unproven version protect a child further, but never less than it is: a rollback could not bring
// back a password that was overwritten, or a claim that went with its parent.
func marksFor(wanted Wanted, stored Stored, pass Pass) Decision {
	decision := Decision{Lifecycle: wanted.Lifecycle, CreateOnly: wanted.CreateOnly}
	if !pass.Unproven {
		return decision
	}
	isChild := stored.Relation == Child
	if isChild && stored.CreateOnly && !wanted.CreateOnly {
		decision.CreateOnly = true
		decision.Held = true
	}
	// What it adopts was there before it, and must not be pruned by the version that it is rolled back to.
	wasKept := !isChild || stored.Lifecycle == Retained || stored.Lifecycle == Left
	if wasKept && !wanted.Lifecycle.IsKept() {
		decision.Lifecycle = Retained
		decision.Held = true
	}
	return decision
}

var (
	statefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	holdsData   = map[schema.GroupKind]bool{
		{Kind: "Namespace"}:             true,
		{Kind: "PersistentVolume"}:      true,
		{Kind: "PersistentVolumeClaim"}: true,
		{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: true,
	}
)

func decideImmutable(decision Decision, wanted Wanted, stored Stored, pass Pass) Decision {
	// A StatefulSet takes over the Pods and claims of the one before. What a custom object owns is anybody's guess.
	orphan := stored.Kind == statefulSet || stored.Custom || stored.OwnsChildren
	switch {
	case !wanted.Recreate:
		return Decision{Action: Refuse, Reason: IsImmutable}
	case wanted.Lifecycle.IsKept(), holdsData[stored.Kind], stored.EphemeralClaims && !orphan:
		return Decision{Action: Refuse, Reason: HoldsData}
	case pass.Unproven && !pass.LastGoodDeletes:
		return Decision{Action: Refuse, Reason: NotProven, Held: true}
	}
	decision.Action = Recreate
	decision.OrphanDependents = orphan
	return decision
}

func decideUnwanted(stored Stored, pass Pass) Decision {
	isTaken := stored.Lifecycle == Owned && stored.OtherController
	switch {
	case stored.Relation != Child, stored.Lifecycle.IsKept() && stored.Lifecycle != Retained:
		return Decision{Action: Keep}
	case pass.ParentGoes && isTaken:
		return Decision{Action: Release}
	case pass.ParentGoes && stored.Lifecycle == Retained:
		return Decision{Action: Keep}
	case pass.ParentGoes:
		return Decision{Action: Prune}
	case stored.Deleting, stored.CreateOnly && pass.ReadByName:
		return Decision{Action: Keep}
	case pass.PluginMissing && !pass.PluginDeleted:
		return Decision{Action: Keep, Reason: PluginMissing, Held: true}
	case pass.PhaseIncomplete:
		return Decision{Action: Keep, Reason: PhaseIncomplete}
	case pass.PruningHeld, pass.Unproven && !pass.LastGoodDeletes:
		return Decision{Action: Keep, Reason: NotProven, Held: true}
	case isTaken:
		return Decision{Action: Release}
	case stored.Lifecycle == Retained:
		return Decision{Action: Leave}
	}
	return Decision{Action: Prune}
}
