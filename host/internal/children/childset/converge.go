package childset

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/drift"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

const (
	// mustBeNew as an apply's resource version matches no stored object, and is ignored on creation. So a forced
	// apply cannot take over an object that the cache has not seen yet.
	mustBeNew = "1"
	// maxUnknownRounds bounds the tries of one object. The API server names one unknown field of each struct at a time.
	maxUnknownRounds = 10
)

// applyItem starts from the cache, and goes to the API server if that proves stale.
func (a *applier) applyItem(ctx context.Context, item *Item) (stored *kube.Object, _ error) {
	known, err := a.lookUp(ctx, item.Ref)
	if known != nil && !item.Ref.Resource.IsSecret() { // its marks and owned fields mostly tell enough of a Secret
		known, err = a.session.WithBody(ctx, item.Ref.Resource, known)
	}
	if err != nil {
		return nil, err
	}
	cached := known
	wasStale := func(err error) bool { return isStale(err, known != nil) }
	err = a.session.RetryOn(ctx, wasStale, item.Ref, known, func(live *kube.Object) (err error) {
		known = live
		stored, err = a.converge(ctx, item, live)
		return err
	})
	item.isSettled = err == nil && stored == cached && item.isPlain && a.maySettle(item) && !a.set.plugins.IsUnproven()
	return stored, err
}

// isStale reports whether the API server refused a write because the object was not as the cache had it.
func isStale(err error, wasThere bool) bool {
	if !kube.IsFromServer(err) {
		return false
	}
	changedUID := apierrors.IsInvalid(err) && strings.Contains(err.Error(), "metadata.uid")
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || wasThere && (changedUID || apierrors.IsNotFound(err))
}

// converge carries out what package children decides for an item. live is nil if the object does not exist.
func (a *applier) converge(ctx context.Context, item *Item, live *kube.Object) (*kube.Object, error) {
	if live == nil {
		return a.create(ctx, item, children.Decide(&item.wanted, nil, children.Pass{}))
	}
	if item.widened && live.Annotations[annotationWidened] == "" && !a.set.plugins.IsUnproven() {
		item.widened = false // someone has just taken it off, as an approval
	}
	stored, drifted, err := a.compare(ctx, item, live)
	if err != nil {
		return nil, err
	}
	decision := a.set.decide(ctx, item.Ref.ID(), &item.wanted, stored, children.Pass{})
	if decision.Action == children.Refuse {
		return nil, a.set.refusal(decision.Reason, live)
	}
	if decision.Held {
		a.notify(Notice{What: ProtectionKept, Child: item.Ref.ID()})
	}
	if decision.Action == children.Adopt {
		live, err = a.adopt(ctx, item, live)
		if err != nil {
			return nil, err
		}
	}
	if decision.Action == children.Keep || decision.CreateOnly {
		return a.keep(ctx, item, live, a.set.marksFor(item, decision), stored.UpToDate && len(a.ignored) == 0)
	}

	updated, err := a.update(ctx, item, live, decision)
	if err == nil && drifted != "" {
		a.notify(Notice{What: Repaired, Child: item.Ref.ID(), Detail: live.Managers.DescribeEdit(drifted)})
	}
	if isImmutable(err, item.Ref.Resource, item.wasAppliedTo(live)) {
		return a.recreate(ctx, item, live, stored, err)
	}
	return updated, err
}

// compare returns how the object stands to the item. drifted is a field that someone has changed, if the item is what
// was last applied.
func (a *applier) compare(ctx context.Context, item *Item, live *kube.Object) (stored children.Stored, drifted string, err error) {
	stored = a.set.describeStored(Child{Object: live, ref: item.Ref})
	stored.Relation = a.relationOf(live)
	if stored.Relation == children.OtherParentsChild && a.request.Options.Adopt && stored.Lifecycle.IsKept() {
		gone, err := a.set.parentIsGone(ctx, live)
		if gone {
			stored.Relation = children.Abandoned
		}
		return stored, "", err
	}
	if stored.Relation != children.Child || !item.wasAppliedTo(live) {
		return stored, "", nil
	}
	if live.AppliedHash != item.applied {
		drifted, err = a.driftOf(ctx, item, live)
	}
	stored.UpToDate = drifted == ""
	return stored, drifted, err
}

func (item *Item) wasAppliedTo(live *kube.Object) bool {
	return live.Annotations[annotationApplied] == item.applied
}

func (a *applier) driftOf(ctx context.Context, item *Item, live *kube.Object) (field string, err error) {
	content := item.comparedWith(live)
	if field := drift.Field(content, live.Managers.Applied, live.Body); field != "" || !live.Managers.StringData {
		return field, nil
	}
	// An apply of stringData changes a Secret's data and leaves the host its owner, so only the values tell.
	whole, err := a.bodyOf(ctx, item.Ref, live)
	if err != nil || drift.Resembles(content["data"], gjson.GetBytes(whole.Body, "data")) {
		return "", err
	}
	return "data", nil
}

// comparedWith leaves out the fields that the API server was found not to know.
func (item *Item) comparedWith(live *kube.Object) map[string]any {
	content, _ := drift.Without(item.compared, strings.Fields(live.Annotations[annotationDropped]))
	return content
}

func (a *applier) create(ctx context.Context, item *Item, decision children.Decision) (*kube.Object, error) {
	return a.send(ctx, item, applyBody{item.manifest.Object, a.set.marksFor(item, decision), metav1.ObjectMeta{ResourceVersion: mustBeNew}})
}

// keep mends a child's marks, and returns it. matches is set if it holds just what the item does.
func (a *applier) keep(ctx context.Context, item *Item, live *kube.Object, want marks, matches bool) (*kube.Object, error) {
	live, err := a.set.mend(ctx, a.session, a.asChild(item, live), want)
	if err != nil {
		return nil, err
	}
	if live.Body == nil && item.Ref.Resource.IsSecret() && matches && !live.Managers.Shared {
		return storedSecret(live, item.comparedWith(live))
	}
	return a.bodyOf(ctx, item.Ref, live)
}

func (a *applier) update(ctx context.Context, item *Item, live *kube.Object, decision children.Decision) (_ *kube.Object, err error) {
	body := applyBody{item.manifest.Object, a.set.marksFor(item, decision), metav1.ObjectMeta{UID: live.UID}}
	if len(a.ignored) > 0 {
		live, err = a.bodyOf(ctx, item.Ref, live)
		if err != nil {
			return nil, err
		}
		var stored map[string]any
		if err := utiljson.Unmarshal(live.Body, &stored); err != nil {
			return nil, err
		}
		body.content = drift.WithStored(body.content, a.ignored, stored, live.Managers.Applied)
	}
	if err := a.set.mayOwn(ctx, live, body.marks); err != nil {
		return nil, err
	}
	// An apply cannot remove an owner reference that another manager holds, and two controllers are invalid.
	if patch := a.set.patchFor(live, marks{owner: body.marks.owner}); patch != nil && slices.ContainsFunc(live.OwnerReferences, a.set.namesParent) {
		live, err = patchMetadata(ctx, a.session, a.asChild(item, live), patch)
		if err != nil {
			return nil, err
		}
	}
	if len(a.ignored) > 0 || decision.Action == children.Adopt || item.widened {
		body.precondition.ResourceVersion = live.ResourceVersion
	}

	updated, err := a.send(ctx, item, body)
	if a.request.Options.Recreate && !item.wasAppliedTo(live) && dropsConversionWebhook(err, item.Ref.Resource, body.content) {
		updated, err = a.sendOverWebhook(ctx, item, body)
	} else if fields := conflictingDefaults(err, body.content); len(fields) > 0 {
		updated, err = a.sendOverDefaults(ctx, item, body, fields, err)
	}
	if err != nil || a.session.IsDryRun() {
		return updated, err
	}
	// Nor can it remove a mark that was patched in.
	return a.set.mend(ctx, a.session, a.asChild(item, updated), marks{annotations: body.marks.annotations, owner: body.marks.owner})
}

func (a *applier) bodyOf(ctx context.Context, ref kube.Ref, live *kube.Object) (*kube.Object, error) {
	whole, err := a.session.WithBody(ctx, ref.Resource, live)
	if err == nil && (whole == nil || whole.UID != live.UID) {
		return nil, apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Key.Name)
	}
	return whole, err
}

// applyBody is what an apply sends.
type applyBody struct {
	content      map[string]any
	marks        marks
	precondition metav1.ObjectMeta
}

func (a *applier) send(ctx context.Context, item *Item, body applyBody) (*kube.Object, error) {
	var dropped []string
	for round := 1; ; round++ {
		stored, err := a.sendOnce(ctx, item, body, dropped)
		if err == nil || !a.request.Options.DropUnknownFields || round == maxUnknownRounds {
			return stored, err
		}
		unknown, changed := drift.UnknownFields(err), false
		body.content, changed = drift.Without(body.content, unknown)
		if !changed {
			return nil, err
		}
		dropped = slices.Compact(slices.Sorted(slices.Values(append(dropped, unknown...))))
	}
}

func (a *applier) sendOnce(ctx context.Context, item *Item, sent applyBody, dropped []string) (*kube.Object, error) {
	body, err := withMarks(sent.content, sent.marks, item.applied, dropped, sent.precondition)
	if err != nil {
		return nil, err
	}
	verb := session.Changed
	if sent.precondition.ResourceVersion == mustBeNew {
		verb = session.Created
	}
	return a.session.Apply(ctx, verb, item.Ref, body, item.applied)
}

// asChild is for patching the metadata of an item's object.
func (a *applier) asChild(item *Item, live *kube.Object) Child {
	return Child{Object: live, ref: item.Ref, identity: a.request.Identity}
}
