package childset

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// passesCheck has the API server try every write of the application, if any would change what an existing object
// was last given. Creating and repairing need no check: they cannot break what works, and may be what mends a webhook.
func (a *applier) passesCheck(ctx context.Context, ready []*Item) bool {
	if a.request.Options.CreateOnly || a.session.IsDryRun() || !slices.ContainsFunc(ready, func(item *Item) bool { return item.changes }) {
		return true
	}
	for _, item := range ready {
		item.Manifest() // before they are looked at side by side
	}
	dry := a.dryRun()
	_ = each(ready, func(item *Item) error {
		if item.isSettled {
			return nil
		}
		_, item.Err = dry.applyItem(ctx, item)
		if waitsForAnother(item, ready) {
			item.Err = nil
		}
		return nil
	})
	return !slices.ContainsFunc(a.request.Items, func(item *Item) bool { return item.Err != nil && !waitsForAnother(item, ready) })
}

// waitsForAnother reports whether an item failed for lack of a CRD or Namespace that is among the others.
func waitsForAnother(item *Item, others []*Item) bool {
	return item.Err != nil && slices.ContainsFunc(others, func(other *Item) bool {
		if other.Ref.Resource.IsNamespace() {
			return apierrors.IsNotFound(item.Err) && other.Ref.Key.Name == item.Ref.Key.Namespace
		}
		if other.Ref.Resource.GroupKind() != kube.CRDs.GroupKind() || apierrors.ReasonForError(item.Err) != kube.ReasonNoKindMatch {
			return false
		}
		group, _, _ := unstructured.NestedString(other.Manifest().Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(other.Manifest().Object, "spec", "names", "kind")
		wanted := schema.FromAPIVersionAndKind(item.Name.APIVersion, item.Name.Kind)
		return wanted.Group == group && wanted.Kind == kind
	})
}
