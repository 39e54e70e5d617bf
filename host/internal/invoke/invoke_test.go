package invoke

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

func TestWhoseFaultAFailureIs(t *testing.T) {
	for name, c := range map[string]struct {
		err      error
		reason   string
		isGuests bool
	}{
		"a crash":          {&sandbox.Fault{Kind: sandbox.Crashed}, pipeline.ReasonCrashed, true},
		"slow host calls":  {fmt.Errorf("wrapped: %w", errSlowCalls), pipeline.ReasonTimeout, true},
		"a limit":          {sandbox.OverLimit("events", "1"), pipeline.ReasonLimitExceeded, true},
		"the host panics":  {&sandbox.HostPanic{}, pipeline.ReasonHostPanicked, false},
		"the pass is over": {context.Canceled, "", false},
	} {
		output, fault := explain(pipeline.Step{}, c.err)
		if output.Outcome != abi.OutcomeRetry || output.Reason != c.reason || (fault != nil) != c.isGuests {
			t.Errorf("%s: got %+v and fault %v", name, output, fault)
		}
	}
}

func TestTheInputIsTheABIs(t *testing.T) {
	invoker := &Invoker{Provider: "entry", Calls: &hostcall.Pass{Cluster: `ns/"c"`}}
	request := Request{Config: []byte(`{"a":1}`), Status: &pipeline.Status{}, Previous: &abi.Previous{Outcome: abi.OutcomeWait}}
	request.Step.Stage, request.Step.Name = abi.StageStatus, "report"
	input, err := invoker.input(request, []byte(`{"kind":"A"}`))
	var got abi.RunInput
	if err := errors.Join(err, json.Unmarshal(input, &got)); err != nil {
		t.Fatal(err)
	}
	want := abi.RunInput{
		Provider: "entry", Stage: abi.StageStatus, Phase: "report", Cluster: `ns/"c"`,
		Object: []byte(`{"kind":"A"}`), Config: request.Config, Previous: request.Previous,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
