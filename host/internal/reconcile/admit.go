package reconcile

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/plan"
)

// newPlanPoll is how often an object looks for the plan that is on its way.
const newPlanPoll = 100 * time.Millisecond

// step is what an object gets.
type step int

const (
	// stepNone waits for the object to change.
	stepNone step = iota
	stepForget
	// stepPutOff has another pass on its way.
	stepPutOff
	// stepHold keeps an object that only a version on trial leaves out of the selector.
	stepHold
	stepReconcile
	stepDelete
	// stepImportedAlone runs an imported controller, for an object that is being deleted or is gone.
	stepImportedAlone
)

// objectFacts is what decides the step.
type objectFacts struct {
	isDeleting, hasFinalizer, isThrottled bool
	// wasServed and mayBeSelectedAgain matter only outside the selector.
	isSelected, wasServed, mayBeSelectedAgain bool
}

func stepFor(o objectFacts) step {
	switch {
	case o.isDeleting && !o.hasFinalizer, !o.isSelected && !o.wasServed:
		return stepForget
	case o.isDeleting:
		return stepDelete
	case !o.isSelected && o.mayBeSelectedAgain:
		return stepHold
	case o.isThrottled:
		return stepPutOff
	case !o.isSelected:
		return stepDelete
	}
	return stepReconcile
}

// admitted is what is known before a pass begins.
type admitted struct {
	step         step
	requeueAfter time.Duration
	assembly     *plan.Assembly
	// object is set if there is to be a pass, or for stepHold.
	object   *kube.Object
	released bool
	turn     importedTurn
}

// admit reads the object, and picks its step and the versions that it gets.
func (r *Reconciler) admit(ctx context.Context, request Request) (found admitted, err error) {
	// In this order, since the refill is what outdates the plan.
	if r.Inventory.MayBeUndone() {
		request.Session.Tracker().RefuseWrites()
	}
	if r.Inventory.Outdates(request.Plan) {
		return admitted{step: stepPutOff, requeueAfter: newPlanPoll}, nil
	}
	var object *kube.Object
	if request.Key.Name != "" { // an imported controller may have such a key, which a cache would take for a list
		object, err = request.Session.Metadata(ctx, r.ref(r.Resource, request.Key))
	}
	if err != nil {
		return admitted{step: stepPutOff}, nil // the ProviderType reports it, and the watch's recovery wakes the object
	}
	found.released, err = r.releaseIfGone(ctx, request, object)
	if err != nil {
		return found, err
	}
	if object == nil {
		object, err = r.admitAbsent(ctx, request, &found)
	}
	if object == nil {
		return found, err
	}
	found.assembly = request.Plan.ForObject(object.Labels)
	if found.assembly == nil {
		found.step = stepForget
		return found, nil
	}

	state := request.State
	if state.uid != "" && state.uid != object.UID {
		r.forgetGauges(request.Key)
	}
	state.observe(object, found.assembly.ID)
	facts := r.factsOf(request, found.assembly, object)
	found.turn = turnOf(request, found.assembly)
	hasOthers := len(found.assembly.Versions) > 1 || len(r.Inventory.Entries()) > 0
	found.step = found.turn.step(stepFor(facts), isPaused(object), hasOthers)
	switch found.step {
	case stepForget, stepNone:
		return found, nil
	case stepHold:
		found.object = object
		return found, nil
	case stepPutOff:
		found.requeueAfter = max(state.wait(time.Now()), time.Millisecond)
		if found.turn.isStarting {
			found.requeueAfter = startPoll
		}
		return found, nil
	}
	state.wasSelected = state.wasSelected || facts.isSelected

	whole, err := request.Session.Get(ctx, r.ref(found.assembly.Kind.Resource, request.Key))
	switch {
	case err == nil && whole == nil && found.turn.isDue:
		found.step = stepPutOff
		found.requeueAfter = time.Millisecond
	case err != nil || whole == nil:
		found.step = stepNone
	case whole.ResourceVersion != object.ResourceVersion: // what was decided above may no longer hold
		found.step = stepPutOff
		found.requeueAfter = time.Millisecond
	default:
		found.object = whole
	}
	return found, err
}

func (r *Reconciler) factsOf(request Request, assembly *plan.Assembly, object *kube.Object) objectFacts {
	facts := objectFacts{
		isDeleting:   object.DeletionTimestamp != nil,
		hasFinalizer: object.HasAnyFinalizer(request.Plan.Finalizers),
		isThrottled:  request.State.wait(time.Now()) > 0,
		isSelected:   assembly.Selector.Matches(labels.Set(object.Labels)),
	}
	if facts.isSelected {
		return facts
	}
	// A previous finalizer is no sign of having been served: the controller that is being replaced may still serve it.
	isOwn := func(f string) bool {
		return f == assembly.Finalizer || strings.HasPrefix(f, kube.ReservedPrefix) && slices.Contains(request.Plan.Finalizers, f)
	}
	facts.wasServed = request.State.wasSelected || request.HadChildren || slices.ContainsFunc(object.Finalizers, isOwn)
	running := &versions{now: r.Plugins, plan: request.Plan, assembly: assembly}
	facts.mayBeSelectedAgain = running.maySelectAgain(object, request.State)
	return facts
}
