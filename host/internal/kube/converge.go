package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/children"
)

const (
	// maxAttempts bounds how often a write is tried against an object that keeps changing.
	maxAttempts = 5
	// mustBeNew as an apply's resource version matches no stored object, and is ignored on creation. So a forced
	// apply cannot take over an object that the cache has not seen yet.
	mustBeNew = "1"
)

// applyItem starts from the cache, and goes to the API server if that proves stale.
func (f *Family) applyItem(ctx context.Context, a Application, item *Item, ignored []fieldPath) (*Object, error) {
	live, err := f.session.Metadata(ctx, item.Ref)
	for attempt := 1; err == nil; attempt++ {
		var stored *Object
		if stored, err = f.converge(ctx, a, item, ignored, live); !isStale(err, live) || attempt == maxAttempts {
			return stored, err
		}
		live, err = f.session.GetLive(ctx, item.Ref)
	}
	return nil, err
}

// isStale reports whether the API server refused a write because the object was not as the cache had it.
func isStale(err error, live *Object) bool {
	if status, fromServer := err.(*apierrors.StatusError); fromServer { //nolint:errorlint // refusals of the host's own have another type
		changedUID := apierrors.IsInvalid(err) && strings.Contains(status.Error(), "metadata.uid")
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || live != nil && (changedUID || apierrors.IsNotFound(err))
	}
	return false
}

// converge carries out what package children decides for an item. live is nil if the object does not exist.
func (f *Family) converge(ctx context.Context, a Application, item *Item, ignored []fieldPath, live *Object) (*Object, error) {
	if live == nil {
		return f.create(ctx, a, item, children.Decide(&item.wanted, nil, children.Pass{}))
	}
	if item.widened && live.Annotations[annotationWidened] == "" && !f.rollout.IsUnproven() {
		item.widened = false // someone has just taken it off, as an approval
	}
	stored, drifted, err := f.compare(ctx, a, item, live)
	if err != nil {
		return nil, err
	}
	decision := f.decide(ctx, item.identity(), &item.wanted, stored, children.Pass{})
	if decision.Action == children.Refuse {
		return nil, f.refusal(decision.Reason, live)
	}
	if decision.Held {
		f.notify(Notice{What: ProtectionKept, Child: item.identity()})
	}
	if decision.Action == children.Adopt {
		live, err = f.adopt(ctx, a, item, live)
		if err != nil {
			return nil, err
		}
	}
	if decision.Action == children.Keep || decision.CreateOnly {
		return f.keep(ctx, item, live, f.marksFor(item, decision), stored.UpToDate && len(ignored) == 0)
	}

	updated, err := f.update(ctx, a, item, ignored, live, decision)
	if err == nil && drifted != "" {
		f.notify(Notice{What: Repaired, Child: item.identity(), Detail: live.managers.describeEdit(drifted)})
	}
	if isImmutable(err, item.Ref.Resource) {
		return f.recreate(ctx, a, item, live, stored, err)
	}
	return updated, err
}

// compare returns how the object stands to the item. drifted is a field that someone has changed, if the item is what
// was last applied.
func (f *Family) compare(ctx context.Context, a Application, item *Item, live *Object) (stored children.Stored, drifted string, err error) {
	stored = f.describeStored(Child{Object: live, ref: item.Ref})
	stored.Relation = f.relationOf(a, live)
	if stored.Relation == children.OtherParentsChild && a.Options.Adopt && stored.Lifecycle.IsKept() {
		gone, err := f.parentIsGone(ctx, live)
		if gone {
			stored.Relation = children.Abandoned
		}
		return stored, "", err
	}
	if stored.Relation != children.Child || live.Annotations[annotationApplied] != item.applied {
		return stored, "", nil
	}
	if live.answered != item.applied {
		drifted, err = f.driftOf(ctx, item, live)
	}
	stored.UpToDate = drifted == ""
	return stored, drifted, err
}

func (f *Family) driftOf(ctx context.Context, item *Item, live *Object) (field string, err error) {
	content := item.comparedWith(live)
	if field := driftedField(content, live); field != "" || !live.managers.stringData {
		return field, nil
	}
	// An apply of stringData changes a Secret's data and leaves the host its owner, so only the values tell.
	whole, err := f.bodyOf(ctx, item.Ref, live)
	if err != nil || resembles(content["data"], gjson.GetBytes(whole.Body, "data")) {
		return "", err
	}
	return "data", nil
}

// comparedWith leaves out the fields that the API server was found not to know.
func (item *Item) comparedWith(live *Object) map[string]any {
	content, _ := without(item.compared, strings.Fields(live.Annotations[annotationDropped]))
	return content
}

func (f *Family) create(ctx context.Context, a Application, item *Item, decision children.Decision) (*Object, error) {
	return f.send(ctx, a, item, applyBody{item.Manifest.Object, f.marksFor(item, decision), metav1.ObjectMeta{ResourceVersion: mustBeNew}})
}

// keep mends a child's marks, and returns it. matches is set if it holds just what the item does.
func (f *Family) keep(ctx context.Context, item *Item, live *Object, want marks, matches bool) (*Object, error) {
	live, err := f.mend(ctx, Child{live, item.Ref, accountOf(ctx)}, want)
	if err != nil {
		return nil, err
	}
	if live.Body == nil && item.Ref.Resource.IsSecret() && matches && !live.shared {
		return storedSecret(live, item.comparedWith(live))
	}
	return f.bodyOf(ctx, item.Ref, live)
}

func (f *Family) update(ctx context.Context, a Application, item *Item, ignored []fieldPath, live *Object, decision children.Decision) (_ *Object, err error) {
	body := applyBody{item.Manifest.Object, f.marksFor(item, decision), metav1.ObjectMeta{UID: live.UID}}
	if len(ignored) > 0 {
		live, err = f.bodyOf(ctx, item.Ref, live)
		if err != nil {
			return nil, err
		}
		var stored map[string]any
		if err := utiljson.Unmarshal(live.Body, &stored); err != nil {
			return nil, err
		}
		body.content = withStored(body.content, ignored, stored, parseFieldSet(live.owned))
	}
	if err := f.mayOwn(ctx, live, body.marks); err != nil {
		return nil, err
	}
	// An apply cannot remove an owner reference that another manager holds, and two controllers are invalid.
	if patch := f.patchFor(live, marks{owner: body.marks.owner}); patch != nil && slices.ContainsFunc(live.OwnerReferences, f.namesParent) {
		live, err = f.patchMetadata(ctx, Child{live, item.Ref, accountOf(ctx)}, patch)
		if err != nil {
			return nil, err
		}
	}
	if len(ignored) > 0 || decision.Action == children.Adopt || item.widened {
		body.precondition.ResourceVersion = live.ResourceVersion
	}

	updated, err := f.send(ctx, a, item, body)
	if fields := conflictingDefaults(err, body.content); len(fields) > 0 {
		updated, err = f.sendOverDefaults(ctx, a, item, body, fields, err)
	}
	if err != nil || f.session.dryRun {
		return updated, err
	}
	// Nor can it remove a mark that was patched in.
	return f.mend(ctx, Child{updated, item.Ref, accountOf(ctx)}, marks{annotations: body.marks.annotations, owner: body.marks.owner})
}

func (f *Family) bodyOf(ctx context.Context, ref Ref, live *Object) (*Object, error) {
	whole, err := f.session.withBody(ctx, ref.Resource, live)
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

func (f *Family) send(ctx context.Context, a Application, item *Item, body applyBody) (*Object, error) {
	var dropped []string
	for round := 1; ; round++ {
		stored, err := f.sendOnce(ctx, item, body, dropped)
		if err == nil || !a.Options.DropUnknownFields || round == maxUnknownRounds {
			return stored, err
		}
		unknown, changed := unknownFields(err), false
		if body.content, changed = without(body.content, unknown); !changed {
			return nil, err
		}
		dropped = slices.Compact(slices.Sorted(slices.Values(append(dropped, unknown...))))
	}
}

func (f *Family) sendOnce(ctx context.Context, item *Item, sent applyBody, dropped []string) (*Object, error) {
	body, err := withMarks(sent.content, sent.marks, item.applied, dropped, sent.precondition)
	if err != nil {
		return nil, err
	}
	verb := Changed
	if sent.precondition.ResourceVersion == mustBeNew {
		verb = Created
	}
	if f.session.isImagined(item.Ref) {
		return f.session.imagine(verb, item.Ref, body)
	}
	// An apply refuses unknown fields regardless. Validation would only parse the body again, for repeated keys.
	request := f.session.write(http.MethodPatch, item.Ref, string(types.ApplyPatchType), body).
		Param("force", "true").Param("fieldValidation", metav1.FieldValidationIgnore)
	stored, err := sendForObject(ctx, item.Ref.Resource, request)
	if err != nil {
		return nil, err
	}
	stored.answered = item.applied
	f.session.wrote(verb, item.Ref.Resource, stored, "")
	return stored, nil
}
