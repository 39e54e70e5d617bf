package kube

import "slices"

// Happening is something that the host did to a child, or held back, and that a person should be told.
type Happening string

// The happenings. Each is the reason of its Event.
const (
	Pruned            Happening = "Pruned"
	DeletedWithParent Happening = "ChildrenDeleted"
	Replaced          Happening = "Recreated"
	Orphaned          Happening = "Orphaned"
	// Taken children have another controller, and lose their marks in place of being deleted.
	Taken Happening = "ChildrenReleased"
	// Repaired children had a field changed by another hand.
	Repaired Happening = "Repaired"

	// PruneHeld, DeleteHeld and ProtectionKept wait for a version to be proven.
	PruneHeld      Happening = "PruneHeld"
	DeleteHeld     Happening = "DeleteHeld"
	ProtectionKept Happening = "ProtectionKept"
	// PluginMissing has the plugin's name as its detail.
	PluginMissing Happening = "PluginMissing"

	// FieldsKept is about a CRD, and has what its objects would lose as its detail.
	FieldsKept   Happening = "ApprovalNeeded"
	OwnerDropped Happening = "OwnerReferenceDropped"
	RepairFailed Happening = "RepairFailed"
	// ListFailed is about no child in particular.
	ListFailed Happening = "PruneFailed"
)

// Notice is one happening.
type Notice struct {
	What  Happening
	Child Identity
	// Cluster is the child's, or empty if that is the parent's.
	Cluster string
	Detail  string
}

// Subject is how messages name the child.
func (n Notice) Subject() string { return InCluster(n.Child.String(), n.Cluster) }

func (f *Family) notify(notice Notice) {
	if f.session.dryRun && !f.home.dryRun {
		return // checkFirst's trial run
	}
	notice.Cluster = f.cluster()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notices = append(f.notices, notice)
}

// Notices returns those of the pass so far, from all clusters.
func (f *Family) Notices() []Notice {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.notices)
}
