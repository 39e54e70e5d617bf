package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/invoke"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/operator"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
)

// An imported controller is a phase like any other, with two differences. It runs only when its own queue has the key. And it
// runs for an object that is being deleted or is gone, where the normal stage does not, and then alone.

const (
	// startPoll is for an object whose controller has not started. That wakes them all when it does.
	startPoll = time.Minute
	// heldPoll is how soon a reconcile whose delete was held comes again. The operator may be waiting for the event of that delete.
	heldPoll = 10 * time.Second
)

// importedTurn is where a key stands with an imported controller.
type importedTurn struct {
	// queue is nil if the type has no such controller, and in a preview, which always runs it.
	queue *operator.Queue
	// isStarting is set until it has a queue that can be trusted.
	isStarting bool
	// runs is false if its phase is disabled, or replaced.
	runs, isDue bool
}

func importedPhase(p *plan.Plan) pipeline.PhaseID {
	return pipeline.PhaseID{Plugin: p.Provider, Name: wire.PhaseReconcile}
}

func turnOf(request Request, assembly *plan.Assembly) importedTurn {
	version := assembly.Versions[request.Plan.Provider]
	if request.Imported == nil || version.ControllerOf(request.Plan.Key) == nil {
		return importedTurn{}
	}
	controller := request.Imported(version)
	if controller == nil || !controller.IsReady() {
		return importedTurn{isStarting: true}
	}
	wait, isQueued := controller.Queue.Wait(request.Key, time.Now())
	runs := assembly.Pipeline.Runs(request.Plan.Provider, abi.StageNormal)
	return importedTurn{queue: controller.Queue, runs: runs, isDue: isQueued && wait == 0 && runs}
}

// admitAbsent is for a key that the cache has no object of. The object is not nil if the API server has one after all.
func (r *Reconciler) admitAbsent(ctx context.Context, request Request, found *admitted) (*kube.Object, error) {
	found.step = stepForget
	if request.Imported == nil {
		return nil, nil
	}
	assembly := request.Plan.ForObject(nil)
	if assembly == nil {
		return nil, nil
	}
	found.turn = turnOf(request, assembly)
	if !found.turn.isDue {
		return nil, nil
	}
	// The controller's own watch may be ahead of the host's, and it must not slip past a phase that comes before it.
	if len(assembly.Pipeline.Steps[abi.StageNormal])+len(assembly.Pipeline.Steps[abi.StagePreflight]) > 1 && r.canExist(request) {
		live, err := request.Session.GetLive(ctx, r.ref(r.Resource, request.Key))
		if live != nil || err != nil {
			return live, err
		}
	}
	*request.State = ObjectState{}
	found.step, found.assembly = stepImportedAlone, assembly
	found.object = operator.Absent(assembly.Kind.Resource, request.Key)
	return nil, nil
}

// canExist is false of a key that a map function has made up, and that could name no object of the kind.
func (r *Reconciler) canExist(request Request) bool {
	key := request.Key
	isName := func(name string) bool { return len(content.IsPathSegmentName(name)) == 0 }
	return key.Name != "" && r.Resource.Namespaced == (key.Namespace != "") && isName(key.Name) && isName(key.Namespace)
}

// step returns what an object gets that would otherwise get the given step. hasOthers is set if anything but the controller may
// have work to do.
func (t importedTurn) step(otherwise step, isPaused, hasOthers bool) step {
	switch {
	case t.isStarting && otherwise == stepReconcile:
		return stepPutOff
	case t.queue == nil:
		return otherwise
	case otherwise == stepForget && isPaused:
		return stepNone // so that it is woken when it is resumed
	case t.isDue && !isPaused && (otherwise == stepForget || otherwise == stepDelete):
		return stepImportedAlone
	case !t.isDue && !hasOthers && otherwise == stepReconcile:
		return stepNone
	}
	return otherwise
}

// schedule keeps a key that the controller has queued for later.
func (t importedTurn) schedule(request Request, found admitted, result *Result) {
	if t.queue == nil {
		return
	}
	if wait, isQueued := t.queue.Wait(request.Key, time.Now()); isQueued && (wait > 0 || !t.isDue) && t.runs {
		wait = max(wait, time.Millisecond)
		result.RequeueAfter = min(cmp.Or(result.RequeueAfter, wait), wait)
		result.Forget = false
	}
	if result.Forget && (found.object == nil || found.object.UID == "") {
		t.queue.Forget(request.Key, t.runs)
	}
}

// runAlone runs the imported controller, and no other phase.
func (p *pass) runAlone(ctx context.Context) (Result, error) {
	p.beginTape()
	ran := p.runPipeline(ctx, p)
	if ctx.Err() != nil {
		return Result{}, ctx.Err()
	}
	var result Result
	result.RequeueAfter = p.request.State.delay(ran.Next)
	if p.began.HasAnyFinalizer(p.request.Plan.Finalizers) {
		result.RequeueAfter = time.Millisecond // for the delete stage
	}
	result.Forget = result.RequeueAfter == 0 && p.began.UID == ""
	result.Report = p.summarize(ran.Verdict, result.RequeueAfter)
	p.keepRecording(ran, result.Report.Verdict)
	p.logEnd(result.Report)
	return result, nil
}

// aloneWorld takes none of the host's own steps.
type aloneWorld struct{ dryWorld }

func (aloneWorld) Admit(context.Context, map[string]string, map[string]string) *pipeline.Verdict {
	return nil
}
func (aloneWorld) Prune(context.Context, func(pipeline.PhaseID) bool) *pipeline.Verdict { return nil }

// runImported gives the outcome of the last reconcile, unless another is due.
func (p *pass) runImported(ctx context.Context, request invoke.Request) (phase pipeline.PhaseResult) {
	queue, key := p.turn.queue, p.request.Key
	isDue, last := queue.Take(key, time.Now())
	p.hasSatOut = !isDue
	phase.Output = last
	if isDue {
		result := p.invoke(ctx, request)
		var output wire.Output
		_ = json.Unmarshal(result.Raw, &output) // a crash leaves none
		if slices.ContainsFunc(p.children.Notices(), func(n childset.Notice) bool { return n.What == childset.DeleteHeld }) {
			output.Enqueue = append(output.Enqueue, wire.Item{Key: wire.Key(key), AfterMillis: heldPoll.Milliseconds()})
		}
		queue.Done(key, result.Phase.Output, output.Enqueue, time.Now())
		phase = result.Phase
	}
	if wait, isQueued := queue.Wait(key, time.Now()); isQueued {
		phase.Requeue = new(max(wait, time.Millisecond))
	}
	return phase
}
