package plugin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// ControllerOf returns the imported controller that serves a type, or nil. The description may be nil.
func (d *Description) ControllerOf(key TypeKey) *wire.Controller {
	if d == nil || d.Operator == nil {
		return nil
	}
	for i, c := range d.Operator.Controllers {
		if KeyOf(c.APIVersion, c.Kind, c.Provider) == key {
			return &d.Operator.Controllers[i]
		}
	}
	return nil
}

func (d *Description) checkOperator() error {
	operator := d.Operator
	if operator.Format > wire.Format {
		return errors.New("a later Stagehost has imported it; upgrade this one, or import it again with this one")
	}
	if len(d.Extends) > 0 || len(operator.Controllers) > maxEntries {
		return errors.New("an imported operator extends nothing, and has a limited number of controllers")
	}
	for i, entry := range d.Provides {
		key := KeyOf(entry.APIVersion, entry.Kind, entry.Name)
		if entry.Kind == "" || entry.Fleet || OnlyReviews(&entry) == (d.ControllerOf(key) != nil) {
			return fmt.Errorf("provides[%d] is neither a controller nor a webhook of the operator's", i)
		}
		// Its verbs mean what they do in RBAC, which is more than they do for other plugins. So this needs a grant of its own.
		d.ask(grant.Operate, key.GroupKind, false)
	}
	for _, c := range operator.Controllers {
		entry := d.Entry(KeyOf(c.APIVersion, c.Kind, c.Provider), false)
		hasPhase := entry != nil && slices.ContainsFunc(entry.Stages[abi.StageNormal], named(wire.PhaseReconcile))
		if !hasPhase || c.Workers < 1 || len(c.BackoffMillis) == 0 || len(c.Sources) > maxEntries {
			return fmt.Errorf("controller %.80q is not as stagehost import describes one", c.Name)
		}
	}
	return nil
}

// AcceptedFindings returns a clause for what an imported operator runs without, or nothing.
func (d *Description) AcceptedFindings() string {
	if d.Operator == nil || len(d.Operator.Findings) == 0 {
		return ""
	}
	return fmt.Sprintf("it was imported with findings accepted (%d), which stagehost inspect lists", len(d.Operator.Findings))
}
