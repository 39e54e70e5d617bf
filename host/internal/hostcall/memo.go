package hostcall

import (
	"context"
	"hash/maphash"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// callCost is what a remembered call takes beyond its request.
const callCost = 256

// seed is secret, so a guest cannot make two answers collide.
var seed = maphash.MakeSeed()

// memo is one run of a phase. Given the same input and the same answers, the guest would do the same again.
type memo struct {
	input  uint64
	calls  []memoCall
	output []byte
	size   int64
}

type memoCall struct {
	name   string
	call   call
	answer uint64
	// request is kept for recordings, which have no need of a large state_set.
	request []byte
}

// Replay makes the calls of the phase's last run again, so that they are granted, watched and applied as ever. If
// the input and every answer are the same, it returns that run's output. Otherwise the guest must run: it will make
// the calls so far again, which does no harm, and [Phase.Remember] can then keep its run under the key.
// made is told the calls of a run that is replayed.
func (p *Phase) Replay(ctx context.Context, key string, input []byte, made func(name string, request, response []byte)) (output []byte, replayed bool) {
	if p.pass.DryRun {
		return nil, false
	}
	digest, calls := maphash.Bytes(seed, input), p.usage.calls
	if last := p.plugin.Cache.memo(key); last != nil && last.input == digest && p.answersAgree(ctx, last, made) {
		return last.output, true
	}
	p.DiscardState()
	p.usage.calls, p.Requeue, p.ApplyFailed = calls, nil, false
	p.recording = &memo{input: digest}
	return nil, false
}

func (p *Phase) answersAgree(ctx context.Context, m *memo, made func(name string, request, response []byte)) bool {
	answers := make([]answer, len(m.calls))
	for i, c := range m.calls {
		var err error
		answers[i], err = p.answer(ctx, c.name, c.call)
		if err != nil || answers[i].digest() != c.answer {
			return false
		}
	}
	for i, c := range m.calls {
		if c.request != nil {
			made(c.name, c.request, answers[i].response())
		}
	}
	return true
}

func (p *Phase) record(name string, c call, request []byte, a answer) {
	repetition := imports[name].repetition
	switch {
	case p.recording == nil || repetition == omitted:
	case name == abi.ImportMetric && gjson.GetBytes(request, "type").Str == string(abi.MetricCounter): // a replay that fails would add twice
	case repetition == unrepeatable || p.recording.size > p.plugin.Cache.maxBytes:
		p.recording = nil
	default:
		kept := memoCall{name: name, call: c, answer: a.digest()}
		if name != abi.ImportStateGet && name != abi.ImportStateSet {
			kept.request = request
		}
		p.recording.calls = append(p.recording.calls, kept)
		p.recording.size += int64(len(request) + len(kept.request) + callCost)
	}
}

// Remember keeps the run since [Phase.Replay], if it can be replayed.
func (p *Phase) Remember(key string, output []byte) {
	if m := p.recording; m != nil {
		m.output, m.size = append([]byte(nil), output...), m.size+int64(len(output))
		p.plugin.Cache.setMemo(key, m)
	}
}
