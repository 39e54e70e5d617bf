package childset

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// passesCheck has the API server try every write of the application, if any would change what an existing object
// was last given. Creating and repairing need no check: they cannot break what works, and may be what mends a webhook.
func (a *applier) passesCheck(ctx context.Context, ready []*Item) bool {
	if a.request.Options.CreateOnly || a.session.IsDryRun() || !slices.ContainsFunc(ready, func(item *Item) bool { return item.changes }) {
		return true
	}
	dry := a.dryRun()
	_ = each(ready, func(item *Item) error {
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
		if other.Ref.Resource.GroupKind() != kube.CRDs.GroupKind() || apierrors.ReasonForError(item.Err) != kube.ReasonNoKindMatch || item.Manifest == nil {
			return false
		}
		group, _, _ := unstructured.NestedString(other.Manifest.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(other.Manifest.Object, "spec", "names", "kind")
		wanted := item.Manifest.GroupVersionKind()
		return wanted.Group == group && wanted.Kind == kind
	})
}
