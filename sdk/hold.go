package sdk

import "fmt"

// Hold is why a change has to wait.
type Hold struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Hold asks the provider not to make one change in this pass, and to keep the rest in repair. [Wait] or [Stop] would
// end the pass. The change is a state key that the provider documents, such as "capi-operator/hold-upgrade", and needs a
// grant to write it.
func (g *Group[P]) Hold(change, reason, format string, args ...any) error {
	return g.State.Set(change, Hold{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Held returns what an earlier phase has passed to [Group.Hold], or nil if the change may be made.
func (g *Group[P]) Held(change string) (hold *Hold, err error) {
	_, err = g.State.Get(change, &hold)
	return hold, err
}
