package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

type stored[T any] interface {
	*T
	metav1.Object
	runtime.Object
}

// records holds the decoded objects of one of the host's own kinds. They are shared, and must not be changed.
type records[T any, P stored[T]] struct {
	log      logr.Logger
	resource kube.Resource

	mu      sync.Mutex
	objects map[string]P
}

// open fills the records from a watch that is already in sync, and keeps them current for good.
func (r *records[T, P]) open(client *cache.Cache, resource kube.Resource, changed func(old, current P)) {
	r.mu.Lock()
	r.resource, r.objects = resource, map[string]P{}
	r.mu.Unlock()
	client.Subscribe(cache.Key{Resource: resource, Scope: kube.Scope{}, Identity: kube.Host}, func(change cache.Change) {
		if change.Overtaken {
			return
		}
		name := change.Latest().Name
		var current P
		if change.New != nil {
			current = new(T)
			if err := change.New.Decode(current); err != nil {
				r.log.Error(err, "Cannot read an object; keeping what was known of it", "kind", resource.Kind, "name", name)
				return
			}
		}
		r.mu.Lock()
		old := r.objects[name]
		if r.objects[name] = current; current == nil {
			delete(r.objects, name)
		}
		r.mu.Unlock()
		if old != nil || current != nil {
			changed(old, current)
		}
	})
}

func (r *records[T, P]) get(name string) P {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.objects[name]
}

func (r *records[T, P]) all() []P {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.objects))
}

func (r *records[T, P]) ref(name string) kube.Ref {
	return kube.Ref{Resource: r.resource, Key: types.NamespacedName{Name: name}}
}

func decoded[T any](object *kube.Object, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	value := new(T)
	return value, object.Decode(value)
}

func (r *records[T, P]) create(ctx context.Context, session *session.Session, object P) (P, error) {
	object.GetObjectKind().SetGroupVersionKind(r.resource.GroupKind().WithVersion(r.resource.Version))
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return decoded[T](session.Create(ctx, r.resource, "", body))
}

// edit stores a change to an object, or to its subresource, unless it changes nothing. After a conflict it makes
// the change again on the newer object.
func (r *records[T, P]) edit(ctx context.Context, session *session.Session, object P, subresource string, change func(P)) (P, error) {
	const attempts = 5
	ref := r.ref(object.GetName())
	for attempt := 1; ; attempt++ {
		edited := object.DeepCopyObject().(P)
		if change(edited); sameJSON(edited, object) {
			return object, nil
		}
		stored, err := session.Update(ctx, ref, subresource, edited)
		if !apierrors.IsConflict(err) || attempt == attempts {
			return decoded[T](stored, err)
		}
		live, liveErr := session.GetLive(ctx, ref)
		if live == nil || live.UID != object.GetUID() {
			return nil, cmp.Or(liveErr, err)
		}
		if object, err = decoded[T](live, nil); err != nil {
			return nil, err
		}
	}
}

func sameJSON(a, b any) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && jsonpatch.Equal(x, y)
}

// health is the Ready condition of a Plugin or a ProviderType.
type health struct {
	ready           bool
	reason, message string
}

const maxHealthMessage = 8192

func (h health) set(conditions *[]metav1.Condition, generation int64) {
	h.setAs(pipeline.ConditionReady, conditions, generation)
}

func (h health) setAs(conditionType string, conditions *[]metav1.Condition, generation int64) {
	status := metav1.ConditionFalse
	if h.ready {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: h.reason, Message: pipeline.Shorten(h.message, maxHealthMessage), ObservedGeneration: generation,
	})
}

func healthOf(conditions []metav1.Condition) health {
	if c := meta.FindStatusCondition(conditions, pipeline.ConditionReady); c != nil {
		return health{c.Status == metav1.ConditionTrue, c.Reason, c.Message}
	}
	return health{}
}

// The reasons of Plugins and ProviderTypes.
const (
	reasonServing            = "Serving"
	reasonProbation          = "Probation"
	reasonCanary             = "Canary"
	reasonApprovalNeeded     = "ApprovalNeeded"
	reasonCRDNotUpdated      = "CRDNotUpdated"
	reasonRolledBack         = "RolledBack"
	reasonLoadFailed         = "LoadFailed"
	reasonGrantsMissing      = "GrantsMissing"
	reasonAbsent             = "Absent"
	reasonNameClash          = "CRDNameClash"
	reasonEstablishing       = "WaitingForCRD"
	reasonKindNotServed      = "KindNotServed"
	reasonCannotWatch        = "CannotWatch"
	reasonConflict           = "Conflict"
	reasonNotPlaced          = "ExtensionRefused"
	reasonWaitingForProvider = "WaitingForProvider"
	reasonUnknownPhase       = "UnknownPhase"
	reasonNoFleet            = "NoFleet"
	reasonNotEverywhere      = "NotServedEverywhere"
	reasonDeleting           = "Deleting"
)
