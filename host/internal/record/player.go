package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// Departure is a place where a replay did otherwise than the recording.
type Departure struct {
	// Phase is "plugin/phase".
	Phase string `json:"phase"`
	What  string `json:"what"`
}

// Player gives guests what a recording holds, and notes where they depart from it. A nil one gives nothing.
type Player struct {
	recording  *Recording
	departures []Departure
	played     map[*Phase]bool

	// What follows belongs to the running phase. recorded is nil if the recording does not have it.
	name     string
	recorded *Phase
	unused   []Call
	object   []byte
}

// NewPlayer returns a player for one replay.
func NewPlayer(recording *Recording) *Player {
	return &Player{recording: recording, played: map[*Phase]bool{}, object: recording.Object}
}

// Began is when the recorded pass did.
func (p *Player) Began() time.Time { return p.recording.Began }

// Cluster is the name of the recorded object's.
func (p *Player) Cluster() string {
	if p == nil {
		return ""
	}
	return p.recording.Cluster
}

func (p *Player) depart(format string, args ...any) {
	p.departures = append(p.departures, Departure{p.name, fmt.Sprintf(format, args...)})
}

// Begin starts a phase, and returns the object to give it: the recorded one, until the replay has departed.
func (p *Player) Begin(stage abi.Stage, plugin, name string, object []byte) []byte {
	if p == nil {
		return object
	}
	p.name, p.recorded, p.unused = plugin+"/"+name, nil, nil
	for _, phase := range p.recording.Phases {
		if phase.Stage == stage && phase.Plugin == plugin && phase.Name == name {
			p.recorded, p.unused, p.played[phase] = phase, slices.Clone(phase.Calls), true
		}
	}
	if p.recorded == nil {
		p.depart("runs, and did not in the recording")
	} else if p.recorded.Object != nil {
		p.object = p.recorded.Object
	}
	if len(p.departures) > 0 || p.recording.Request != nil { // there the object is what earlier phases have made it
		return object
	}
	return p.object
}

// WasMemoized reports whether the guest did not run in the recording of this phase.
func (p *Player) WasMemoized() bool { return p != nil && p.recorded != nil && p.recorded.Memoized }

// Cue has the guest read the clocks and randomness that it read in the recording.
func (p *Player) Cue(instance *sandbox.Instance) {
	if p == nil {
		return
	}
	var readings sandbox.Readings
	if p.recorded != nil {
		readings = p.recorded.Readings
	}
	if len(readings.Wall) == 0 {
		readings.Wall = []int64{p.recording.Began.UnixNano()}
	}
	instance.Play(readings)
}

// Call answers from the recording where it can. live answers from a stand-in for the cluster, and is called anyway,
// so that the stand-in knows what was written when the replay goes beyond the recording.
func (p *Player) Call(name string, request []byte, live func() ([]byte, error)) ([]byte, error) {
	if p == nil || isPure(name) {
		return live()
	}
	call := Call{Import: name, Target: targetOf(name, request), Request: request}
	recorded, isSame := p.match(call)
	if effect := hostcall.Lookup(name).Effect; effect == hostcall.Sends || effect == hostcall.Streams {
		live = func() ([]byte, error) {
			return []byte(`{"error":{"reason":"ServiceUnavailable","message":"a replay sends no request, and the recording has no answer to this one"}}`), nil
		}
	}
	if isSame && gjson.GetBytes(recorded.Response, "error").Exists() {
		return recorded.Response, nil
	}
	response, err := live()
	if err != nil || !isSame || recorded.Response == nil {
		return response, err
	}
	return recorded.Response, nil
}

// match takes a call off the recording. A redacted one is the same if it has the same target.
func (p *Player) match(call Call) (_ Call, isSame bool) {
	sameTarget := func(c Call) bool { return c.Import == call.Import && c.Target == call.Target }
	same := func(c Call) bool {
		return sameTarget(c) && (c.Request == nil || difference(c.comparedRequest(), call.comparedRequest()) == "")
	}
	take := func(i int) Call {
		taken := p.unused[i]
		p.unused = slices.Delete(p.unused, i, i+1)
		return taken
	}
	if i := slices.IndexFunc(p.unused, same); i >= 0 {
		return take(i), true
	}
	switch i := slices.IndexFunc(p.unused, sameTarget); {
	case i >= 0:
		p.depart("calls %s with %s", call, difference(take(i).comparedRequest(), call.comparedRequest()))
	case p.recorded == nil, p.recorded.Memoized && isLocal(call.Import):
	case isLocal(call.Import):
		p.depart("calls %s, which is not in the recording", call)
	default:
		p.depart("calls %s, which is not in the recording, so its answer is a guess", call)
	}
	return Call{}, false
}

// comparedRequest leaves out the field that a newer SDK adds to an apply, so that its builds replay older recordings.
func (c Call) comparedRequest() []byte {
	if c.Import != abi.ImportKubeApply {
		return c.Request
	}
	request, _ := sjson.DeleteBytes(c.Request, "noResult") // it fails only on a bad path
	return request
}

// End finishes a phase.
func (p *Player) End(replay *Tape) {
	if p == nil || p.recorded == nil {
		return
	}
	verdict, output, logs := replay.current().Verdict, replay.current().Output, replay.current().Logs
	for _, call := range p.unused {
		p.depart("does not call %s", call)
	}
	ending := func(v v1alpha1.Verdict) string { return strings.TrimSpace(v.Outcome + " " + v.Reason) }
	switch was := p.recorded; {
	case ending(verdict) != ending(was.Verdict):
		p.depart("ends with %s, not %s", ending(verdict), ending(was.Verdict))
	case !slices.Equal(stackIn(logs), was.Stack):
		p.depart("crashes with another stack")
	case p.recording.Redacted:
	case verdict.Message != was.Verdict.Message:
		p.depart("says %q, not %q", verdict.Message, was.Verdict.Message)
	case difference(was.Output, output) != "":
		p.depart("outputs %s", difference(was.Output, output))
	}
}

// Departures returns them in order, once the pass is over.
func (p *Player) Departures() []Departure {
	all := slices.Clone(p.departures)
	for _, phase := range p.recording.Phases {
		if !p.played[phase] {
			all = append(all, Departure{phase.String(), "does not run"})
		}
	}
	return all
}

// difference describes the first place where two JSON texts differ, or is empty.
func difference(was, is []byte) string {
	if bytes.Equal(was, is) {
		return ""
	}
	return differenceAt("", gjson.ParseBytes(was), gjson.ParseBytes(asJSON(is)))
}

func differenceAt(path string, was, is gjson.Result) (found string) {
	if was.IsObject() && is.IsObject() || was.IsArray() && is.IsArray() {
		for _, side := range []gjson.Result{is, was} {
			side.ForEach(func(key, _ gjson.Result) bool {
				if step := gjson.Escape(key.String()); found == "" {
					found = differenceAt(strings.TrimPrefix(path+"."+key.String(), "."), was.Get(step), is.Get(step))
				}
				return found == ""
			})
			if len(is.Map()) == len(was.Map()) && len(is.Array()) == len(was.Array()) {
				break // the other side has no key of its own
			}
		}
		return found
	}
	if was.Type == is.Type && was.Exists() == is.Exists() && was.String() == is.String() {
		return ""
	}
	show := func(value gjson.Result) string {
		if !value.Exists() {
			return "nothing"
		}
		return fmt.Sprintf("%.80s", value.Raw)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s, not %s", path, show(is), show(was)))
}

// World returns the other objects that the pass read, as it first saw each.
func (r *Recording) World() (objects []json.RawMessage) {
	seen := map[string]bool{}
	add := func(object gjson.Result) {
		id := object.Get("[apiVersion,kind,metadata.namespace,metadata.name]").Raw
		if object.Get("metadata.name").Exists() && !seen[id] {
			seen[id], objects = true, append(objects, json.RawMessage(object.Raw))
		}
	}
	add(gjson.ParseBytes(r.Object))
	for _, phase := range r.Phases {
		for _, call := range phase.Calls {
			if strings.Contains(call.Target, " in cluster ") && !strings.HasSuffix(call.Target, " in cluster "+r.Cluster) {
				continue
			}
			switch result := gjson.GetBytes(call.Response, "result"); call.Import {
			case abi.ImportKubeGet, abi.ImportKubePatch:
				add(result)
			case abi.ImportKubeList, abi.ImportKubeApply, abi.ImportKubeChildren:
				for _, item := range append(result.Get("items").Array(), result.Get("objects").Array()...) {
					add(item)
				}
			}
		}
	}
	return objects[min(1, len(objects)):]
}
