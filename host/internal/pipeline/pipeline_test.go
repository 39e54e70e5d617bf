package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stagehost/stagehost/api/abi"
)

func TestResolveHonoursAnchorsWhateverTheLoadOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		spec := Spec{Provider: "p", Stages: abi.Stages{abi.StageNormal: {{Name: "a"}, {Name: "b"}}}}
		for i := range 4 {
			entry := abi.Extends{Stage: abi.StageNormal, Name: fmt.Sprint("e", i)}
			*[]*string{&entry.Before, &entry.After, &entry.Replace, new("")}[random.IntN(4)] = []string{"a", "p/b", "e0", "e1", "e2", "none"}[random.IntN(6)]
			spec.Extensions = append(spec.Extensions, Extension{Plugin: entry.Name, Entries: []abi.Extends{entry}})
		}
		first, refused := Resolve(spec)
		slices.Reverse(spec.Extensions)
		second, _ := Resolve(spec)
		if diff := cmp.Diff(first.Steps, second.Steps); diff != "" {
			t.Fatal(diff)
		}
		place := func(name string) int {
			return slices.IndexFunc(first.Steps[abi.StageNormal], func(s Step) bool {
				return s.isCalled(name) || slices.ContainsFunc(s.Replaces, func(id PhaseID) bool { return id.isCalled(name) })
			})
		}
		sound := place("a") >= 0 && place("a") < place("b")
		for _, e := range spec.Extensions {
			entry, at := e.Entries[0], place(e.Plugin)
			sound = sound && (at < 0) == (refused[e.Plugin] != nil) && (at < 0 ||
				(entry.Before == "" || at < place(entry.Before)) && (entry.After == "" || at > place(entry.After) && place(entry.After) >= 0) &&
					(entry.Replace == "" || at == place(entry.Replace)))
		}
		if !sound {
			t.Fatalf("%+v gave %+v, refusing %v", spec.Extensions, first.Steps, refused)
		}
	}
}

// scripted is a world whose phases give fixed outputs.
type scripted struct {
	outputs map[string]Output
	pruned  bool
}

func (w *scripted) RunPhase(_ context.Context, step Step, _ *Status, _ *abi.Previous) PhaseResult {
	return PhaseResult{Output: w.outputs[step.Name]}
}
func (w *scripted) Admit(context.Context, map[string]string, map[string]string) *Verdict { return nil }
func (w *scripted) Finish(context.Context) *Verdict                                      { return nil }
func (w *scripted) Prune(context.Context, func(PhaseID) bool) *Verdict {
	w.pruned = true
	return nil
}

// Whatever a phase outputs, its conditions are valid, the same pass again changes nothing, and only continue prunes.
func FuzzOutput(f *testing.F) {
	for _, seed := range []string{
		``, `{"outcome":"stop","reason":"9 lives!","message":"m"}`, `{"outcome":"skip"}`, `{"outcome":"later"}`, `{"status":[]}`,
		`{"status":{"a":{"b":1.0,"c":null},"list":[1]},"conditions":[{"type":"Mine","status":"yes"}]}`,
		`{"status":{"conditions":[{"type":"Mine","status":"True","reason":"Set"},7]}}`,
	} {
		f.Add([]byte(seed))
	}
	p, _ := Resolve(Spec{Provider: "p", Stages: abi.Stages{abi.StageNormal: {{Name: "a"}}}})
	f.Fuzz(func(t *testing.T, data []byte) {
		output, err := ParseOutput(data)
		if err != nil {
			return
		}
		world := &scripted{outputs: map[string]Output{"a": output}}
		result := p.Reconcile(t.Context(), world)
		if world.pruned != (output.Outcome == abi.OutcomeContinue) {
			t.Errorf("outcome %s, pruned %t", output.Outcome, world.pruned)
		}
		encoded, _ := json.Marshal(result.Final(nil, Stamp{1, time.Unix(1, 0)}))
		var stored map[string]any
		var typed struct {
			Conditions []metav1.Condition `json:"conditions"`
		}
		if err := utiljson.Unmarshal(encoded, &stored); err != nil || utiljson.Unmarshal(encoded, &typed) != nil {
			t.Fatalf("status %s: %v", encoded, err)
		}
		for _, condition := range typed.Conditions {
			condition.Type = "Valid" // a type is not mended, since others look for it by name
			if problems := validation.ValidateCondition(condition, field.NewPath("condition")); len(problems) > 0 {
				t.Error(problems)
			}
		}
		if changed := Difference(stored, result.Final(stored, Stamp{1, time.Unix(2, 0)})); changed != "" {
			t.Errorf("the same pass again changes %s of %s", changed, encoded)
		}
	})
}
