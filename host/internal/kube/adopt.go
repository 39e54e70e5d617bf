package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/children"
)

// relationOf takes a retained child of another parent for that parent's, whether or not the parent is gone.
func (f *Family) relationOf(a Application, live *Object) children.Relation {
	child := Child{Object: live}
	author := child.Author()
	switch {
	case f.isChild(live) && author.Plugin != a.Author.Plugin && author.Plugin != "" && !a.Superseded(author):
		return children.OtherPluginsChild
	case f.isChild(live):
		return children.Child
	case parentID(live) == "":
		return children.Unclaimed
	case child.lifecycle() == children.Left:
		return children.Abandoned
	}
	return children.OtherParentsChild
}

// isChild also knows a child whose annotations were wiped, by the host's own apply and its label or owner reference.
func (f *Family) isChild(o *Object) bool {
	if f.isMember(o) {
		return true
	}
	hasLabelOnly := o.Labels[labelParent] == f.id && o.Annotations[annotationMember] == ""
	return parentID(o) == "" && o.owned != "" && (hasLabelOnly || metav1.IsControlledBy(o, f.parent))
}

// refusal is the error for an object that the parent may not write.
func (f *Family) refusal(reason children.Reason, live *Object) error {
	switch reason {
	case children.OfOtherPlugin:
		return childOf(Child{Object: live}.Author())
	case children.OfOtherParent:
		_, kind, key := namedParent(live)
		return Errorf(metav1.StatusReasonConflict, "it is the child of %s (plugin %s)", describe(kind, key), live.Labels[labelPlugin])
	case children.OfOtherController:
		controller := metav1.GetControllerOfNoCopy(live)
		return Errorf(metav1.StatusReasonConflict, "it is controlled by %s %s", controller.Kind, controller.Name)
	}
	return Errorf(metav1.StatusReasonConflict, "it exists and is not a child of %s; delete it, or apply it with option adopt", f.parent)
}

// adopt returns an object that is to be taken over, made ready for that.
func (f *Family) adopt(ctx context.Context, a Application, item *Item, live *Object) (*Object, error) {
	switch {
	case item.AdoptErr != nil:
		return nil, item.AdoptErr
	case len(a.Options.PreviousManagers) == 0 || a.Options.CreateOnly:
		return live, nil
	}
	return f.inheritFields(ctx, item.Ref, live, a.Options.PreviousManagers)
}

// parentIsGone reports whether a retained child has outlived its parent.
func (f *Family) parentIsGone(ctx context.Context, child *Object) (bool, error) {
	apiVersion, kind, key := namedParent(child)
	resource, err := f.home.resolve(ctx, apiVersion, kind, true)
	if apierrors.ReasonForError(err) == ReasonNoKindMatch {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	parent, err := f.home.client.GetLive(AsHost(ctx), resource, key)
	return parent == nil && err == nil, err
}
