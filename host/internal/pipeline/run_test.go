package pipeline

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
)

// notingWorld is a world whose phases give the outputs of their names. It notes each step that is taken.
type notingWorld struct {
	testing.TB
	outputs map[string]string
	steps   []string
}

func (s *notingWorld) RunPhase(_ context.Context, step Step, _ *Status, _ *abi.Previous) PhaseResult {
	s.steps = append(s.steps, step.Name)
	output, err := ParseOutput([]byte(s.outputs[step.Name]))
	if err != nil {
		s.Fatal(err)
	}
	return PhaseResult{Output: output}
}

func (s *notingWorld) note(step string) *Verdict {
	s.steps = append(s.steps, step)
	return nil
}

func (s *notingWorld) Admit(_ context.Context, labels, annotations map[string]string) *Verdict {
	if len(labels)+len(annotations) > 0 {
		return s.note(fmt.Sprint("admit", labels, annotations))
	}
	return s.note("admit")
}

func (s *notingWorld) Finish(context.Context) *Verdict { return s.note("finish") }

func (s *notingWorld) Prune(_ context.Context, keep func(PhaseID) bool) *Verdict {
	if keep(PhaseID{Plugin: "x", Name: "extra"}) {
		return s.note("keep")
	}
	return s.note("prune")
}

func fourStages(disabled ...string) *Pipeline {
	p, _ := Resolve(Spec{
		Provider: "p", Disabled: disabled,
		Stages: abi.Stages{
			abi.StagePreflight: {{Name: "check"}}, abi.StageNormal: {{Name: "make"}}, abi.StageStatus: {{Name: "report"}}, abi.StageDelete: {{Name: "clean"}},
		},
		Extensions: []Extension{{Plugin: "x", Entries: []abi.Extends{{Stage: abi.StageNormal, Name: "extra", OnFailure: abi.FailurePolicyIgnore}}}},
	})
	return p
}

func conditionsOf(status map[string]any) string {
	var all []string
	list, _ := status["conditions"].([]any)
	for _, condition := range list {
		all = append(all, textOf(condition, "type")+"="+textOf(condition, "status"))
	}
	return strings.Join(all, " ")
}

func TestHowAPassGoes(t *testing.T) {
	for name, c := range map[string]struct {
		phase, outcome    string
		disabled          []string
		deleting          bool
		steps, conditions string
	}{
		"all continue":       {steps: "check admit make extra prune report", conditions: "Ready=True"},
		"preflight waits":    {phase: "check", outcome: "wait", steps: "check report", conditions: "Ready=False"},
		"preflight skips":    {phase: "check", outcome: "skip", steps: "check"},
		"a phase stops":      {phase: "make", outcome: "stop", steps: "check admit make report", conditions: "Ready=False Stalled=True"},
		"an ignored failure": {phase: "extra", outcome: "retry", steps: "check admit make extra keep report", conditions: "Ready=True"},
		"a disabled phase":   {disabled: []string{"x/extra"}, steps: "check admit make keep report", conditions: "Ready=True"},
		"a deletion":         {deleting: true, steps: "clean finish", conditions: "Ready=True"},
		"a deletion waits":   {deleting: true, phase: "clean", outcome: "wait", steps: "clean report", conditions: "Ready=False"},
	} {
		world := &notingWorld{TB: t, outputs: map[string]string{c.phase: `{"outcome":"` + c.outcome + `"}`}}
		run := fourStages(c.disabled...).Reconcile
		if c.deleting {
			run = fourStages().Delete
		}
		result := run(t.Context(), world)
		if steps, conditions := strings.Join(world.steps, " "), conditionsOf(result.Final(nil, Stamp{})); steps != c.steps || conditions != c.conditions {
			t.Errorf("%s: took %q, and left %q", name, steps, conditions)
		}
	}
}

func TestWhatBecomesOfAStoredCondition(t *testing.T) {
	for name, c := range map[string]struct {
		output       string
		stale        []string
		want, author string
	}{
		"left alone":            {want: "Old=False Ready=True"},
		"removed":               {output: `{"removeConditions":["Old"]}`, want: "Ready=True"},
		"left out of the list":  {output: `{"status":{"conditions":[]}}`, want: "Ready=True"},
		"changed in the list":   {output: `{"status":{"conditions":[{"type":"Old","status":"True"}]}}`, want: "Old=True Ready=True", author: "x"},
		"stale":                 {stale: []string{"Old"}, want: "Ready=True"},
		"stale, but set afresh": {stale: []string{"Old"}, output: `{"conditions":[{"type":"Old","status":"True"}]}`, want: "Old=True Ready=True", author: "x"},
	} {
		stored := map[string]any{"conditions": []any{map[string]any{"type": "Old", "status": "False"}}}
		result := fourStages().Reconcile(t.Context(), &notingWorld{TB: t, outputs: map[string]string{"extra": c.output}})
		result.StaleConditions = c.stale
		if got, author := conditionsOf(result.Final(stored, Stamp{})), result.Status.ConditionAuthors(stored)["Old"]; got != c.want || author != c.author {
			t.Errorf("%s: got %q by %q", name, got, author)
		}
	}
}

func TestAProviderCanKeepTheHostOutOfItsStatus(t *testing.T) {
	for omit, want := range map[string]string{
		"false": `2 Own=True Ready=False Stalled=True AsBuilt`,
		"true":  `<nil> Own=True as-built`,
	} {
		world := &notingWorld{TB: t, outputs: map[string]string{
			"make":   `{"outcome":"stop"}`,
			"report": `{"omitHostStatus":` + omit + `,"conditions":[{"type":"Own","status":"True","reason":"as-built"}]}`,
		}}
		result := fourStages().Reconcile(t.Context(), world)
		status := result.Final(nil, Stamp{Generation: 2})
		reason := textOf(status["conditions"].([]any)[0], "reason")
		if got := fmt.Sprint(status["observedGeneration"], " ", conditionsOf(status), " ", reason); got != want {
			t.Errorf("with omitHostStatus %s the status has %q", omit, got)
		}
	}
}

func BenchmarkReconcile(b *testing.B) {
	p := fourStages()
	outputs := map[string]string{"report": `{"status":{"replicas":3},"conditions":[{"type":"Available","status":"True"}]}`}
	var stored map[string]any
	for b.Loop() {
		result := p.Reconcile(b.Context(), &notingWorld{TB: b, outputs: outputs})
		stored = result.Final(stored, Stamp{})
	}
}

func TestWhoMaySetMetadata(t *testing.T) {
	for name, c := range map[string]struct {
		output      string
		stage       abi.Stage
		isExtension bool
		want        string
	}{
		"nothing set":        {output: `{"setLabels":{}}`, stage: abi.StageNormal},
		"preflight":          {output: `{"setLabels":{"a":"b"}}`, stage: abi.StagePreflight},
		"a later stage":      {output: `{"setAnnotations":{"a":"b"}}`, stage: abi.StageStatus, want: "only the provider's preflight"},
		"an extension":       {output: `{"setLabels":{"a":"b"}}`, stage: abi.StagePreflight, isExtension: true, want: "only the provider's preflight"},
		"the host's own key": {output: `{"setAnnotations":{"stagehost.dev/paused":"true"}}`, stage: abi.StagePreflight, want: "begins with stagehost.dev/"},
		"mutate":             {output: `{"setLabels":{"a":"b"}}`, stage: abi.StageMutate, want: "only the provider's preflight"},
		"validate":           {output: `{"setLabels":{"a":"b"}}`, stage: abi.StageValidate},
	} {
		output, err := ParseOutput([]byte(c.output))
		if IsReview(c.stage) {
			output, err = ParseReviewOutput(c.stage, []byte(c.output), []byte("{}"))
		}
		if err != nil {
			t.Fatal(err)
		}
		err = output.CheckMetadata(c.stage, !c.isExtension)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestWhatPreflightSetsIsAdmittedWithIt(t *testing.T) {
	world := &notingWorld{TB: t, outputs: map[string]string{"check": `{"setLabels":{"a":"1"},"setAnnotations":{"b":"2"}}`}}
	fourStages().Reconcile(t.Context(), world)
	if got := world.steps[1]; got != "admitmap[a:1] map[b:2]" {
		t.Errorf("the second step is %q", got)
	}
}
