package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

const (
	// explanationLife is how long an answer waits for whoever asked.
	explanationLife = time.Minute
	// otherShardsTurn is how long a shard that does not know the object leaves the answer to another.
	otherShardsTurn = 3 * time.Second
)

// explainer answers Explanations. So a last pass costs no request until somebody asks, and the host needs no
// endpoint of its own.
type explainer struct {
	*Controller
	loop *loop[struct{}]
}

func newExplainer(c *Controller) explainer {
	return explainer{c, newLoop[struct{}]("stagehost-explanations", c.log)}
}

func (e explainer) run(ctx context.Context) {
	defer e.loop.queue.ShutDown()
	e.loop.enqueue(struct{}{})
	e.loop.run(ctx, e.client, 1, e.reconcile)
}

func (e explainer) reconcile(ctx context.Context, s *session.Session, _ struct{}) (result outcome, _ error) {
	resource, err := s.Resolve(ctx, v1alpha1.GroupVersion.String(), "Explanation")
	var questions []*kube.Object
	if err == nil {
		questions, _, err = s.List(ctx, session.Query{Resource: resource, Selector: labels.Everything()})
	}
	if kube.IsOutage(err) {
		return result, err
	}
	for _, object := range questions { // with no CRD or no rights there are none, and a change in that wakes the loop
		ref := kube.Ref{Resource: resource, Key: object.Key()}
		question, err := decoded[v1alpha1.Explanation](object, nil)
		switch {
		case err != nil:
		case !question.Status.Answered:
			question.Status = v1alpha1.ExplanationStatus{Answered: true, Passes: e.lastPasses(ctx, question.Spec)}
			if len(question.Status.Passes) == 0 && e.options.Shard.isSet() && time.Since(question.CreationTimestamp.Time) < otherShardsTurn {
				result.after = time.Second
				continue
			}
			_, err = s.Update(ctx, ref, "status", question)
		case time.Since(question.CreationTimestamp.Time) > explanationLife:
			_, err = s.Delete(ctx, ref, metav1.Preconditions{UID: &question.UID}, metav1.DeletePropagationBackground)
		}
		if result.after = cmp.Or(result.after, explanationLife); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			e.log.Error(err, "Cannot answer an Explanation", "name", object.Name)
		}
	}
	return result, nil
}

func (e explainer) lastPasses(ctx context.Context, about v1alpha1.ExplanationSpec) (passes []v1alpha1.PassReport) {
	for _, r := range e.types.runners() {
		if r.cluster != about.Cluster || r.resource.GroupKind() != (schema.GroupKind{Group: about.Group, Kind: about.Kind}) {
			continue
		}
		if report := r.lastPass(ctx, types.NamespacedName{Namespace: about.Namespace, Name: about.Name}); report != nil {
			passes = append(passes, *report)
		}
	}
	slices.SortFunc(passes, func(a, b v1alpha1.PassReport) int { return cmp.Compare(a.Type, b.Type) })
	return passes
}

func (t *providerTypes) runners() (runners []*runner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, state := range t.states {
		if state.server != nil {
			runners = append(runners, state.server.runners()...)
		}
	}
	return runners
}

func (r *runner) lastPass(ctx context.Context, key types.NamespacedName) (report *v1alpha1.PassReport) {
	r.mu.Lock()
	if t := r.tracked[key]; t != nil {
		report = t.last.DeepCopy()
	}
	r.mu.Unlock()
	if report == nil {
		return nil
	}
	if reader := r.loop.readerOf(key); reader != nil {
		dependencies := reader.Dependencies(ctx)
		for _, missing := range []bool{true, false} {
			for _, d := range dependencies {
				if d.Missing == missing && (d.Resource.GroupKind() != r.resource.GroupKind() || d.Key != key || d.Cluster != "") {
					report.Watches = append(report.Watches, d.String())
				}
			}
		}
	}
	report.Watches, report.Recording = abridged(report.Watches), r.options.Recordings.Latest(r.name, r.subjectOf(key))
	return report
}
