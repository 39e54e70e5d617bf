package reconcile

import (
	"testing"

	"github.com/stagehost/stagehost/host/internal/operator"
)

func TestTheStepOfAnImportedControllersObject(t *testing.T) {
	idle, due := importedTurn{queue: &operator.Queue{}}, importedTurn{queue: &operator.Queue{}, isDue: true}
	for name, test := range map[string]struct {
		turn                importedTurn
		otherwise           step
		isPaused, hasOthers bool
		want                step
	}{
		"not imported":                {otherwise: stepForget, want: stepForget},
		"before its watches are full": {turn: importedTurn{isStarting: true}, otherwise: stepReconcile, want: stepPutOff},
		"deleted before that":         {turn: importedTurn{isStarting: true}, otherwise: stepDelete, want: stepDelete},
		"due":                         {turn: due, otherwise: stepReconcile, want: stepReconcile},
		"not due":                     {turn: idle, otherwise: stepReconcile, want: stepNone},
		"not due, and extended":       {turn: idle, otherwise: stepReconcile, hasOthers: true, want: stepReconcile},
		"being deleted":               {turn: due, otherwise: stepForget, want: stepImportedAlone},
		"being deleted, and paused":   {turn: due, otherwise: stepForget, isPaused: true, want: stepNone},
		"before the delete stage":     {turn: due, otherwise: stepDelete, want: stepImportedAlone},
		"the delete stage":            {turn: idle, otherwise: stepDelete, want: stepDelete},
	} {
		if got := test.turn.step(test.otherwise, test.isPaused, test.hasOthers); got != test.want {
			t.Errorf("%s: got step %d, want %d", name, got, test.want)
		}
	}
}
