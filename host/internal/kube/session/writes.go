package session

import (
	"cmp"
	"context"
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// authorship is who made the version that a write was answered with. A write that changes nothing is answered with
// whatever is stored, and to claim that version would hide another's change from the pass.
type authorship int

const (
	ownVersion authorship = iota
	// sameVersion is the one that the write was for.
	sameVersion
	anyonesVersion
)

// authorshipOf takes the version that the write was for, or none.
func authorshipOf(answer *kube.Object, precondition string) authorship {
	switch precondition {
	case "":
		return anyonesVersion
	case answer.ResourceVersion:
		return sameVersion
	}
	return ownVersion
}

// CheckWrite returns [cache.ErrRefilling] if the session has read what a restore of etcd may have undone.
func (s *Session) CheckWrite() error { return cmp.Or(s.origin.CheckWrite(), s.tracker.CheckWrite()) }

// wrote journals a write, and makes it visible to every reader.
func (s *Session) wrote(verb Verb, resource kube.Resource, object *kube.Object, author authorship) {
	if object.UID == "" {
		return // a review, which is not stored
	}
	if author != sameVersion || s.IsDryRun() {
		s.note(verb, kube.Ref{Resource: resource, Key: object.Key()}, object)
	}
	switch {
	case s.IsDryRun():
	case object.DeletionTimestamp != nil && !kube.IsHeld(resource, object):
		s.deleted(resource, object.Key(), object.UID) // it lost its last finalizer
	default:
		s.claim(object, author)
		s.Cache().Store(resource, object)
	}
}

func (s *Session) claim(object *kube.Object, author authorship) {
	if author == ownVersion {
		s.tracker.Claim(object.UID, object.ResourceVersion)
	}
}

func (s *Session) deleted(resource kube.Resource, key types.NamespacedName, uid types.UID) {
	s.tracker.Claim(uid, "")
	s.Cache().Remove(resource, key, uid)
}

// RetryOnConflict calls write with an object, and after each conflict with the object as the API server then has it.
// That is nil if it is gone.
func (s *Session) RetryOnConflict(ctx context.Context, ref kube.Ref, object *kube.Object, write func(*kube.Object) error) error {
	isConflict := func(err error) bool { return kube.IsFromServer(err) && apierrors.IsConflict(err) }
	return s.RetryOn(ctx, isConflict, ref, object, write)
}

// RetryOn is [Session.RetryOnConflict] for any errors that mean that the object is not as it was known.
func (s *Session) RetryOn(ctx context.Context, isStale func(error) bool, ref kube.Ref, object *kube.Object, write func(*kube.Object) error) error {
	var isRetry bool
	var err error // which OnError would drop if it were a timeout
	_ = retry.OnError(kube.ConflictRetry, isStale, func() error {
		if isRetry {
			object, err = s.GetLive(ctx, ref)
			if err != nil {
				return nil
			}
		}
		isRetry = true
		err = write(object)
		return err
	})
	return err
}

// Create creates an object in a namespace.
func (s *Session) Create(ctx context.Context, resource kube.Resource, namespace string, body []byte) (*kube.Object, error) {
	ref := kube.Ref{Resource: resource, Key: types.NamespacedName{Namespace: namespace}}
	if s.needsSimulation(ref) {
		return s.SimulateWrite(Created, ref, body)
	}
	if err := s.CheckWrite(); err != nil {
		return nil, err
	}
	object, err := s.client.Create(ctx, resource, namespace, body)
	if err != nil {
		return nil, err
	}
	s.wrote(Created, resource, object, ownVersion)
	return object, nil
}

// Apply is a forced server-side apply. The cache keeps hash with the answer.
func (s *Session) Apply(ctx context.Context, verb Verb, ref kube.Ref, body []byte, hash string) (*kube.Object, error) {
	if s.needsSimulation(ref) {
		return s.SimulateWrite(verb, ref, body)
	}
	if err := s.CheckWrite(); err != nil {
		return nil, err
	}
	object, err := s.client.Apply(ctx, ref, body)
	if err != nil {
		return nil, err
	}
	object.AppliedHash = hash
	s.wrote(verb, ref.Resource, object, ownVersion)
	return object, nil
}

// Update replaces an object, or its subresource "status". The value must carry a resource version.
func (s *Session) Update(ctx context.Context, ref kube.Ref, subresource string, value any) (*kube.Object, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return s.update(ctx, ref, subresource, body)
}

// UpdateStatus replaces the status of an object, if it is still at that version. It costs the API server less than
// a patch.
func (s *Session) UpdateStatus(ctx context.Context, ref kube.Ref, object *kube.Object, status []byte) (*kube.Object, error) {
	return s.update(ctx, ref, "status", object.WithStatus(status))
}

func (s *Session) update(ctx context.Context, ref kube.Ref, subresource string, body []byte) (*kube.Object, error) {
	if err := s.CheckWrite(); err != nil {
		return nil, err
	}
	object, err := s.client.Update(ctx, ref, subresource, body)
	if err != nil {
		return nil, err
	}
	if earlier, _ := s.simulated(ref); earlier.Object != nil && subresource == "status" {
		status := cmp.Or(gjson.GetBytes(object.Body, "status").Raw, "null")
		return s.SimulateWrite(Changed, ref, earlier.Object.WithStatus([]byte(status)))
	}
	s.wrote(Changed, ref.Resource, object, authorshipOf(object, gjson.GetBytes(body, "metadata.resourceVersion").Str))
	return object, nil
}

// Patch is [kube.Client.Patch].
func (s *Session) Patch(ctx context.Context, ref kube.Ref, patch kube.Patch) (*kube.Object, error) {
	if patch.Precondition() != "" {
		return s.sendPatch(ctx, ref, patch)
	}
	if read := s.AlreadyRead(ctx, ref); read != nil && read.Body != nil && patch.AnswersWithObject() {
		patched, err := patch.ApplyTo(read.Body)
		if err == nil && jsonpatch.Equal(patched, read.Body) {
			return read, nil // if the cache is behind, the session is woken
		}
	}
	known := s.tracker.Known(ref)
	if known == nil || s.IsDryRun() {
		return s.sendPatch(ctx, ref, patch)
	}
	// With a precondition the new version is known for the session's own, and does not wake it.
	guarded := patch
	guarded.IfVersion = known.ResourceVersion
	object, err := s.sendPatch(ctx, ref, guarded)
	if !apierrors.IsConflict(err) {
		return object, err
	}
	s.tracker.Invalidate()
	return s.sendPatch(ctx, ref, patch)
}

func (s *Session) sendPatch(ctx context.Context, ref kube.Ref, patch kube.Patch) (*kube.Object, error) {
	earlier, _ := s.simulated(ref)
	if earlier.Object != nil && patch.AnswersWithObject() { // the API server would patch the object without that write
		patched, err := patch.ApplyTo(earlier.Object.Body)
		if err != nil {
			return nil, kube.Errorf(metav1.StatusReasonInvalid, "the patch does not apply to %s: %v", ref, err)
		}
		return s.SimulateWrite(Changed, ref, patched)
	}
	if err := s.CheckWrite(); err != nil {
		return nil, err
	}
	answer, err := s.client.Patch(ctx, ref, patch)
	if err != nil {
		return nil, err
	}
	author := authorshipOf(answer, patch.Precondition())
	switch {
	case patch.AnswersWithObject():
		s.wrote(Changed, ref.Resource, answer, author)
	case s.IsDryRun():
		subresource := kube.Resource{Group: ref.Resource.Group, Kind: ref.Resource.Kind + "/" + patch.Subresource}
		s.note(Changed, kube.Ref{Resource: subresource, Key: ref.Key}, answer)
	default:
		s.claim(answer, author)
		s.note(Changed, ref, answer)
		_, err = s.GetLive(ctx, ref) // so that later reads see the write
	}
	return answer, err
}

// Delete deletes an object, and reports whether it is gone.
func (s *Session) Delete(ctx context.Context, ref kube.Ref, preconditions metav1.Preconditions, propagation metav1.DeletionPropagation) (gone bool, err error) {
	if err := s.CheckWrite(); err != nil {
		return false, err
	}
	known := s.tracker.Known(ref)
	object, err := s.client.Delete(ctx, ref, preconditions, propagation)
	if err == nil || s.needsSimulation(ref) {
		s.note(Deleted, ref, nil)
	}
	switch {
	case apierrors.IsNotFound(err), err == nil && s.IsDryRun():
		return true, nil
	case err != nil:
		return false, err
	case kube.IsHeld(ref.Resource, object):
		if known == nil || known.DeletionTimestamp == nil { // to delete it again changes nothing
			s.claim(object, ownVersion)
		}
		s.Cache().Store(ref.Resource, object)
		return false, nil
	}
	s.deleted(ref.Resource, ref.Key, object.UID)
	return true, nil
}
