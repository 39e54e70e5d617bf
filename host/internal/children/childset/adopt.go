package childset

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// relationOf takes a retained child of another parent for that parent's, whether or not the parent is gone.
func (a *applier) relationOf(live *kube.Object) children.Relation {
	child := Child{Object: live}
	author := child.Author()
	switch {
	case a.set.isChild(live) && author.Plugin != a.request.Author.Plugin && author.Plugin != "" && !a.request.Superseded(author):
		return children.OtherPluginsChild
	case a.set.isChild(live):
		return children.Child
	case parentID(live) == "":
		return children.Unclaimed
	case child.lifecycle() == children.Left:
		return children.Abandoned
	}
	return children.OtherParentsChild
}

// isChild also knows a child whose annotations were wiped, by the host's own apply and its label or owner reference.
func (s *Set) isChild(o *kube.Object) bool {
	if s.isMember(o) {
		return true
	}
	hasLabelOnly := o.Labels[labelParent] == s.id && o.Annotations[annotationMember] == ""
	return parentID(o) == "" && o.Managers.Applied != "" && (hasLabelOnly || metav1.IsControlledBy(o, s.parent.Object))
}

// refusal is the error for an object that the parent may not write.
func (s *Set) refusal(reason children.Reason, live *kube.Object) error {
	switch reason {
	case children.OfOtherPlugin:
		return childOf(Child{Object: live}.Author())
	case children.OfOtherParent:
		_, kind, key := namedParent(live)
		return kube.Errorf(metav1.StatusReasonConflict, "it is the child of %s (plugin %s)", kube.Describe(kind, key), live.Labels[labelPlugin])
	case children.OfOtherController:
		controller := metav1.GetControllerOfNoCopy(live)
		return kube.Errorf(metav1.StatusReasonConflict, "it is controlled by %s %s", controller.Kind, controller.Name)
	}
	return kube.Errorf(metav1.StatusReasonConflict, "it exists and is not a child of %s; delete it, or have the plugin take it over with option adopt", s.parent.Object)
}

// adopt returns an object that is to be taken over, made ready for that.
func (a *applier) adopt(ctx context.Context, item *Item, live *kube.Object) (*kube.Object, error) {
	switch {
	case item.AdoptErr != nil:
		return nil, item.AdoptErr
	case len(a.request.Options.PreviousManagers) == 0 || a.request.Options.CreateOnly:
		return live, nil
	}
	return a.inheritFields(ctx, item.Ref, live, a.request.Options.PreviousManagers)
}

// parentIsGone reports whether a retained child has outlived its parent.
func (s *Set) parentIsGone(ctx context.Context, child *kube.Object) (bool, error) {
	apiVersion, kind, key := namedParent(child)
	resource, err := s.parent.Session.ResolveAnyVersion(ctx, apiVersion, kind)
	if kube.IsNoKindMatch(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	parent, err := s.parent.Session.Client().Get(ctx, kube.Ref{Resource: resource, Key: key})
	return parent == nil && err == nil, err
}
