package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
)

const reviewed = `{"apiVersion":"a/v1","kind":"A","metadata":{"name":"a","labels":{"stagehost.dev/parent":"p"}},"spec":{}}`

func TestReview(t *testing.T) {
	step := func(plugin, name string) Step { return Step{PhaseID: PhaseID{plugin, name}, Stage: abi.StageMutate} }
	lax, gone, onDelete := step("b", "retry"), step("b", "continue"), step("b", "stop")
	lax.IgnoreFailure, gone.Unavailable, onDelete.Operations = true, "it is gone", abi.OnDelete
	laxStop := step("b", "stop")
	laxStop.IgnoreFailure = true
	for name, c := range map[string]struct {
		steps []Step
		want  string
	}{
		"patches add up":            {[]Step{step("a", "continue"), step("b", "continue")}, "continue [] 2 "},
		"a skip ends its plugin":    {[]Step{step("a", "skip"), step("a", "stop"), step("b", "continue")}, "continue [] 2 "},
		"a skip ends no other":      {[]Step{step("a", "skip"), step("b", "stop")}, "stop [] 0 phase b/stop refuses it"},
		"a wait refuses":            {[]Step{step("a", "wait")}, "wait [] 0 plugin a, phase wait: ended with wait"},
		"a failure may be ignored":  {[]Step{lax}, "continue [not checked: plugin b, phase retry: ended with retry] 0 "},
		"a stop is never ignored":   {[]Step{laxStop}, "stop [] 0 phase b/stop refuses it"},
		"an absent plugin refuses":  {[]Step{gone}, "retry [] 0 plugin b, phase continue: it is gone"},
		"another operation is past": {[]Step{onDelete}, "continue [] 0 "},
	} {
		answer := Review(c.steps, abi.OperationCreate, []byte(reviewed), func(step Step, object []byte) Output {
			raw := fmt.Sprintf(`{"outcome":%q,"patch":[{"op":"add","path":"/spec/%s","value":1}]}`, step.Name, step.Plugin)
			output, err := ParseReviewOutput(step.Stage, []byte(raw), object)
			if err != nil {
				t.Fatal(err)
			}
			return output
		})
		got := fmt.Sprintf("%s %v %d %s", answer.Verdict.Outcome, answer.Warnings, len(answer.Patch), answer.Verdict.Message)
		if got != c.want || strings.Count(string(answer.Object), ":1") != len(answer.Patch) {
			t.Errorf("%s: %s, with %s", name, got, answer.Object)
		}
	}
}

var badReviewOutputs = []struct {
	stage        abi.Stage
	output, want string
}{
	{abi.StageMutate, `[`, "not the JSON"},
	{abi.StageMutate, `{"outcome":"no"}`, `outcome "no"`},
	{abi.StageMutate, `{"patch":{}}`, "not an RFC 6902 list"},
	{abi.StageMutate, `{"patch":[{"op":"remove","path":"/absent"}]}`, "does not apply"},
	{abi.StageMutate, `{"patch":[{"op":"add","path":"/kind","value":"B"}]}`, "changes the object's kind"},
	{abi.StageMutate, `{"patch":[{"op":"remove","path":"/metadata/labels"}]}`, "begins with stagehost.dev/"},
	{abi.StageMutate, `{"patch":[{"op":"add","path":"/metadata/finalizers","value":["stagehost.dev/finalizer"]}]}`, "begins with stagehost.dev/"},
	{abi.StageConvert, `{"object":{"kind":"A","metadata":{"name":"b"}}}`, "metadata.name"},
	{abi.StageConvert, `{"object":{"kind":"A","metadata":{"name":"a"}}}`, "begins with stagehost.dev/"},
}

func TestABadReviewOutputIsExplained(t *testing.T) {
	for _, c := range badReviewOutputs {
		if _, err := ParseReviewOutput(c.stage, []byte(c.output), []byte(reviewed)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: %v", c.output, err)
		}
	}
}

func FuzzReviewOutput(f *testing.F) {
	for _, c := range badReviewOutputs {
		f.Add([]byte(c.output))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, stage := range []abi.Stage{abi.StageMutate, abi.StageConvert} {
			output, err := ParseReviewOutput(stage, data, []byte(reviewed))
			if object := output.Review.Object; err == nil && object != nil && len(marksOf(object)) != 1 {
				t.Errorf("the marks are changed in %s", object)
			}
		}
	})
}
