package object

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const trial rollout.TrialID = 2

func controllerOf(objects ...tracked) *ClusterController {
	c := &ClusterController{reconciler: &reconcile.Reconciler{}, imported: &imported{}, tracked: map[types.NamespacedName]*tracked{}}
	for i := range objects {
		c.tracked[types.NamespacedName{Name: fmt.Sprint(i)}] = &objects[i]
	}
	return c
}

func handledIn(id rollout.TrialID) map[string]rollout.Observation {
	return map[string]rollout.Observation{"p": {Trial: id, Result: rollout.Handled}}
}

func TestWhichObjectsATrialWaitsFor(t *testing.T) {
	for name, c := range map[string]struct {
		objects          []tracked
		handled, pending int
	}{
		"one that is handled":        {[]tracked{{present: true, observed: handledIn(trial)}}, 1, 0},
		"one from an earlier trial":  {[]tracked{{present: true, unswept: true, observed: handledIn(trial - 1)}}, 0, 1},
		"a newcomer, with no proof":  {[]tracked{{present: true}}, 0, 1},
		"a newcomer, beside proof":   {[]tracked{{present: true}, {present: true, observed: handledIn(trial)}}, 1, 0},
		"one that has come and gone": {[]tracked{{}}, 0, 0},
	} {
		var got rollout.TypeEvidence
		controllerOf(c.objects...).AddEvidence(&got, "p", trial)
		if got.Handled != c.handled || got.Pending != c.pending {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestWhichClustersATrialWaitsFor(t *testing.T) {
	now, earlier := &plan.Plan{}, &plan.Plan{}
	serving := controllerOf(tracked{present: true, observed: handledIn(trial)})
	for name, c := range map[string]struct {
		member                   member
		isListed                 bool
		handled, pending, unseen int
	}{
		"served":                 {member{controller: serving, plan: now}, true, 1, 0, 0},
		"before the first list":  {member{controller: serving, plan: now}, false, 1, 1, 0},
		"with an earlier plan":   {member{controller: serving, plan: earlier}, true, 0, 1, 0},
		"not yet looked at":      {member{}, true, 0, 1, 0},
		"that cannot be reached": {member{plan: now}, true, 0, 0, 1},
	} {
		var got rollout.TypeEvidence
		(&multiClusterController{plan: now, listed: c.isListed, members: map[string]*member{"a": &c.member}}).AddEvidence(&got, "p", trial)
		if got.Handled != c.handled || got.Pending != c.pending || got.Unseen.Count != c.unseen {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
