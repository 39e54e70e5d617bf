package object

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/shard"
)

const (
	// explanationLife is how long an answer waits for whoever asked.
	explanationLife = time.Minute
	// otherShardsTurn is how long a shard that does not know the object leaves the answer to another.
	otherShardsTurn = 3 * time.Second
)

// Explainer answers Explanations. So a last pass costs no request until somebody asks, and the host needs no
// endpoint of its own.
type Explainer struct {
	Cache *cache.Cache
	// Controllers returns all that are running.
	Controllers func() []*ClusterController
	Shard       shard.Shard
	Log         logr.Logger
}

// Run returns once ctx has ended.
func (e Explainer) Run(ctx context.Context) {
	questions := loop.New[struct{}]("stagehost-explanations", e.Cache, e.Log)
	questions.Enqueue(struct{}{})
	questions.Run(ctx, 1, e.reconcile)
}

func (e Explainer) reconcile(ctx context.Context, sess *session.Session, _ struct{}) (result loop.Result, _ error) {
	questions, err := typed.List[v1alpha1.Explanation](ctx, sess, "Explanation")
	if kube.IsOutage(err) {
		return result, err
	}
	resource, _ := typed.Resolve(ctx, sess, "Explanation")
	for _, question := range questions { // with no CRD or no rights there are none, and a change in that wakes the loop
		ref := kube.Ref{Resource: resource, Key: types.NamespacedName{Namespace: question.Namespace, Name: question.Name}}
		age := time.Since(question.CreationTimestamp.Time)
		var err error
		switch {
		case !question.Status.Answered:
			question.Status = v1alpha1.ExplanationStatus{Answered: true, Passes: e.lastPasses(ctx, question.Spec)}
			if len(question.Status.Passes) == 0 && e.Shard.IsSet() && age < otherShardsTurn {
				result.RequeueAfter = time.Second
				continue
			}
			_, err = sess.Update(ctx, ref, "status", question)
		case age > explanationLife:
			_, err = sess.Delete(ctx, ref, metav1.Preconditions{UID: &question.UID}, metav1.DeletePropagationBackground)
		}
		result.RequeueAfter = cmp.Or(result.RequeueAfter, explanationLife)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			e.Log.Error(err, "Cannot answer an Explanation", "name", question.Name)
		}
	}
	return result, nil
}

func (e Explainer) lastPasses(ctx context.Context, about v1alpha1.ExplanationSpec) (passes []v1alpha1.PassReport) {
	for _, c := range e.Controllers() {
		if c.reconciler.Cluster != about.Cluster || c.reconciler.Resource.GroupKind() != (schema.GroupKind{Group: about.Group, Kind: about.Kind}) {
			continue
		}
		if report := c.lastPass(ctx, types.NamespacedName{Namespace: about.Namespace, Name: about.Name}); report != nil {
			passes = append(passes, *report)
		}
	}
	slices.SortFunc(passes, func(a, b v1alpha1.PassReport) int { return cmp.Compare(a.Type, b.Type) })
	return passes
}

func (c *ClusterController) lastPass(ctx context.Context, key types.NamespacedName) (report *v1alpha1.PassReport) {
	c.mu.Lock()
	if t := c.tracked[key]; t != nil {
		report = t.last.DeepCopy()
	}
	c.mu.Unlock()
	if report == nil {
		return nil
	}
	var missing, present []string
	if tracker := c.loop.TrackerOf(key); tracker != nil {
		for _, d := range tracker.Dependencies(ctx) {
			switch {
			case d.Resource.GroupKind() == c.reconciler.Resource.GroupKind() && d.Key == key && d.Cluster == "": // the object itself
			case d.Missing:
				missing = append(missing, d.String())
			default:
				present = append(present, d.String())
			}
		}
	}
	report.Watches = reconcile.Abridge(append(missing, present...))
	report.Recording = c.reconciler.Recordings.Latest(c.reconciler.Type, c.reconciler.Subject(key))
	return report
}
