package childset

import (
	"slices"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// NoticeType is something that the host did to a child, or held back, and that a person should be told.
type NoticeType string

// The types of notice. Each is the reason of its Event.
const (
	Pruned            NoticeType = "Pruned"
	DeletedWithParent NoticeType = "ChildrenDeleted"
	Replaced          NoticeType = "Recreated"
	Orphaned          NoticeType = "Orphaned"
	// Taken children have another controller, and lose their marks in place of being deleted.
	Taken NoticeType = "ChildrenReleased"
	// Repaired children had a field changed by another hand.
	Repaired NoticeType = "Repaired"

	// PruneHeld, DeleteHeld and ProtectionKept wait for a version to be proven.
	PruneHeld      NoticeType = "PruneHeld"
	DeleteHeld     NoticeType = "DeleteHeld"
	ProtectionKept NoticeType = "ProtectionKept"
	// PluginMissing has the plugin's name as its detail.
	PluginMissing NoticeType = "PluginMissing"

	// FieldsKept is about a CRD, and has what its objects would lose as its detail.
	FieldsKept   NoticeType = "ApprovalNeeded"
	OwnerDropped NoticeType = "OwnerReferenceDropped"
	RepairFailed NoticeType = "RepairFailed"
	// ListFailed is about no child in particular.
	ListFailed NoticeType = "PruneFailed"
)

// Notice is about one child.
type Notice struct {
	What  NoticeType
	Child kube.ObjectID
	// Cluster is the child's, or empty if that is the parent's.
	Cluster string
	Detail  string
}

// Subject is how messages name the child.
func (n Notice) Subject() string { return kube.InCluster(n.Child.String(), n.Cluster) }

func (s *Set) notify(notice Notice) {
	notice.Cluster = s.cluster
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.notices = append(s.shared.notices, notice)
}

// Notices returns those of the pass so far, from all clusters.
func (s *Set) Notices() []Notice {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	return slices.Clone(s.shared.notices)
}
