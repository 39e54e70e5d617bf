package record

import (
	"bytes"
	"encoding/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// maxTape bounds the memory that a running pass holds on to.
const maxTape = 32 << 20

// Tape gathers a pass while it runs. Nobody knows yet whether it will be kept, so it copies and parses nothing.
// A nil one gathers nothing.
type Tape struct {
	phases   []*Phase
	startUps map[string]sandbox.Readings
	object   []byte
	size     int
}

// NewTape returns a tape for a pass of an object.
func NewTape(object []byte) *Tape {
	return &Tape{object: object, startUps: map[string]sandbox.Readings{}}
}

// isFull reports whether the pass was too large to be gathered whole.
func (t *Tape) isFull() bool { return t.size > maxTape }

func (t *Tape) takes(size int) bool {
	if t == nil {
		return false
	}
	t.size += size
	return !t.isFull()
}

func (t *Tape) current() *Phase { return t.phases[len(t.phases)-1] }

// Begin starts a phase.
func (t *Tape) Begin(stage abi.Stage, plugin, name string, object []byte) {
	if !t.takes(0) {
		return
	}
	phase := &Phase{Stage: stage, Plugin: plugin, Name: name}
	t.phases = append(t.phases, phase)
	if !bytes.Equal(object, t.object) {
		phase.Object, t.object = object, object
	}
}

// Call adds a call. The response is nil if the call ended the phase.
func (t *Tape) Call(name string, request, response []byte) {
	if hostcall.Lookup(name).Redaction == hostcall.KeepNothing {
		response = nil
	}
	if !isPure(name) && t.takes(len(request)+len(response)+64) {
		t.current().Calls = append(t.current().Calls, Call{Import: name, Request: request, Response: response})
	}
}

// Log adds a message.
func (t *Tape) Log(message string) {
	if t.takes(len(message)) {
		t.current().Logs = append(t.current().Logs, message)
	}
}

// Ran adds what the guest read, once it has returned.
func (t *Tape) Ran(instance *sandbox.Instance) {
	if readings := instance.TakeReadings(); t.takes(8*(len(readings.Wall)+len(readings.Monotonic)) + len(readings.Random)) {
		t.current().Readings, t.startUps[t.current().Plugin] = readings, instance.StartUp()
	}
}

// End finishes a phase.
func (t *Tape) End(report v1alpha1.PhaseReport, output []byte) {
	if t.takes(len(output)) {
		t.current().Output, t.current().Verdict, t.current().Memoized = output, report.Verdict, report.Memoized
	}
}

// Fill gives a recording its phases, and its plugins their start-ups.
func (t *Tape) Fill(r *Recording) {
	r.Version, r.Phases = Version, t.phases
	for _, plugin := range r.Plugins {
		plugin.StartUp = t.startUps[plugin.Name]
	}
	for _, phase := range r.Phases {
		phase.Output, phase.Stack = asJSON(phase.Output), stackIn(phase.Logs)
		for i, call := range phase.Calls {
			phase.Calls[i].Request, phase.Calls[i].Target = asJSON(call.Request), targetOf(call.Import, call.Request)
		}
	}
}

// asJSON quotes what a guest should have written as JSON, and did not.
func asJSON(data []byte) json.RawMessage {
	if len(data) == 0 || json.Valid(data) {
		return data
	}
	quoted, _ := json.Marshal(string(data)) // a string
	return quoted
}
