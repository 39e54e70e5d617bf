package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

type partialItem struct {
	Name  string `json:"name,omitempty"`
	Image string `json:"image,omitempty"`
}

type partial struct {
	Metadata
	Spec struct {
		Size  int           `json:"size"`
		Note  *string       `json:"note,omitempty"`
		Items []partialItem `json:"items,omitempty"`
		Main  partialItem   `json:"main,omitzero"`
	} `json:"spec"`
}

func askAbout(t *testing.T, part Part, stage abi.Stage, phase, object, request string) (out abi.RunOutput) {
	t.Helper()
	object = `{"apiVersion":"a.test/v1","kind":"Thing",` + object[1:]
	input := fmt.Sprintf(`{"stage":%q,"phase":%q,"object":%s,"request":%s}`, stage, phase, object, request)
	raw, err := newRegistry(Plugin{}, []Part{part}).run(t.Context(), nil, []byte(input))
	if err == nil {
		err = json.Unmarshal(raw, &out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func mutated(t *testing.T, object string, change func(*partial)) []byte {
	t.Helper()
	provider := Provider[*partial]{APIVersion: "a.test/v1", Kind: "Thing", Mutate: Phases(Named("m", func(_ context.Context, g *Group[*partial]) error {
		change(g.Object)
		return nil
	}))}
	out := askAbout(t, provider, abi.StageMutate, "m", object, `{"operation":"CREATE"}`)
	if out.Patch == nil {
		return []byte(object)
	}
	patch, err := jsonpatch.DecodePatch(out.Patch)
	if err != nil {
		t.Fatal(err)
	}
	patched, err := patch.Apply([]byte(object))
	if err != nil {
		t.Fatalf("%s: %v", out.Patch, err)
	}
	return patched
}

func TestAMutationKeepsWhatItsTypeLacks(t *testing.T) {
	const two = `{"spec":{"items":[{"name":"a","x":1},{"name":"b","x":2}]}}`
	for name, c := range map[string]struct {
		object string
		change func(*partial)
		want   string
	}{
		"nothing":      {`{"other":1}`, func(*partial) {}, `{"other":1}`},
		"a new parent": {`{"other":1}`, func(p *partial) { p.Spec.Size = 2 }, `{"other":1,"spec":{"size":2}}`},
		"a null":       {`{"spec":null}`, func(p *partial) { p.Spec.Size = 2 }, `{"spec":{"size":2}}`},
		"a removal":    {`{"spec":{"note":"n","x":null}}`, func(p *partial) { p.Spec.Note = nil }, `{"spec":{"x":null}}`},
		"an odd key": {`{"metadata":{"labels":{"k":""}}}`, func(p *partial) { p.Labels["a/b~"] = "v" },
			`{"metadata":{"labels":{"k":"","a/b~":"v"}}}`},
		"a large number": {`{"spec":{"x":9007199254740993}}`, func(p *partial) { p.Spec.Size = 1 }, `{"spec":{"x":9007199254740993,"size":1}}`},
		"an item in front": {two, func(p *partial) {
			p.Spec.Items[0].Image = "i"
			p.Spec.Items = slices.Insert(p.Spec.Items, 0, partialItem{Name: "c"})
		}, `{"spec":{"items":[{"name":"c"},{"name":"a","image":"i","x":1},{"name":"b","x":2}]}}`},
		"an item removed":  {two, func(p *partial) { p.Spec.Items = p.Spec.Items[1:] }, `{"spec":{"items":[{"name":"b","x":2}]}}`},
		"an item renamed":  {two, func(p *partial) { p.Spec.Items[0].Name = "c" }, `{"spec":{"items":[{"name":"c","x":1},{"name":"b","x":2}]}}`},
		"an item replaced": {two, func(p *partial) { p.Spec.Items[0] = partialItem{"c", "i"} }, `{"spec":{"items":[{"name":"c","image":"i"},{"name":"b","x":2}]}}`},
		"a struct emptied": {`{"spec":{"main":{"name":"a","x":1}}}`, func(p *partial) { p.Spec.Main.Name = "" }, `{"spec":{"main":{"x":1}}}`},
		"items that look alike": {`{"spec":{"items":[{"x":1},{"x":2}]}}`, func(p *partial) { p.Spec.Items[0].Image = "i" },
			`{"spec":{"items":[{"x":1,"image":"i"},{"x":2}]}}`},
	} {
		if got := mutated(t, c.object, c.change); !jsonpatch.Equal(got, []byte(c.want)) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestWhatAnItemLacksFollowsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var items []Object
		for i := range random.IntN(6) {
			items = append(items, Object{"name": fmt.Sprint("n", i), "hidden": fmt.Sprint("n", i)})
		}
		object, _ := json.Marshal(Object{"spec": Object{"items": items}})
		var want []partialItem
		got := mutated(t, string(object), func(p *partial) {
			list := slices.DeleteFunc(p.Spec.Items, func(partialItem) bool { return random.IntN(4) == 0 })
			random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
			for i := range list {
				list[i].Image = []string{"", "i"}[random.IntN(2)]
			}
			p.Spec.Items, want = list, list
		})
		gotItems := gjson.GetBytes(got, "spec.items").Array()
		if !slices.EqualFunc(gotItems, want, func(item gjson.Result, want partialItem) bool {
			return item.Get("name").Str == want.Name && item.Get("hidden").Str == want.Name && item.Get("image").Str == want.Image
		}) {
			t.Fatalf("%s became %s, want %v", object, got, want)
		}
	}
}

func TestAPreflightPhaseAsAValidation(t *testing.T) {
	check := Named("v", func(_ context.Context, g *Group[*partial]) error {
		return map[int]error{
			1: Wait("Later", "later"),
			2: errors.Join(Invalid("spec.size", "is even"), fmt.Errorf("also: %w", Invalid("spec.note", "is missing"))),
			3: errors.Join(Invalid("spec.size", "is odd"), errors.New("and more")),
			4: Invalid("spec.note", "is missing"),
		}[g.Object.Spec.Size]
	}).Memoized()
	provider := Provider[*partial]{APIVersion: "a.test/v1", Kind: "Thing", Validate: Phases(check.AsValidation())}
	for _, c := range []struct {
		size, oldSize    int
		outcome          abi.Outcome
		fields, warnings int
	}{
		{size: 1}, {size: 2, outcome: abi.OutcomeStop, fields: 2}, {size: 3, outcome: abi.OutcomeStop},
		{size: 2, oldSize: 2, warnings: 1}, {size: 2, oldSize: 3, outcome: abi.OutcomeStop, fields: 2},
		{size: 4, oldSize: 2, warnings: 1}, {size: 2, oldSize: 4, outcome: abi.OutcomeStop, fields: 2},
	} {
		request := fmt.Sprintf(`{"operation":"UPDATE","oldObject":{"spec":{"size":%d}}}`, c.oldSize)
		out := askAbout(t, provider, abi.StageValidate, "v", fmt.Sprintf(`{"spec":{"size":%d}}`, c.size), request)
		if out.Outcome != c.outcome || len(out.Fields) != c.fields || len(out.Warnings) != c.warnings {
			t.Errorf("%+v: %+v", c, out)
		}
	}
}

func TestAConversionCarriesWhatItsTypesLack(t *testing.T) {
	type bare struct {
		Spec struct {
			Count int           `json:"count,omitempty"`
			Items []partialItem `json:"items,omitempty"`
		} `json:"spec"`
	}
	toHub := func(from *bare, to *partial) error {
		to.Spec.Size, to.Spec.Items = from.Spec.Count, from.Spec.Items
		slices.Reverse(to.Spec.Items)
		return nil
	}
	fromHub := func(from *partial, to *bare) error {
		to.Spec.Count, to.Spec.Items = from.Spec.Size, from.Spec.Items
		return nil
	}
	provider := Provider[*partial]{APIVersion: "a.test/v2", Kind: "Thing", Convert: Spokes(Spoke("a.test/v1", toHub, fromHub), Spoke("a.test/v3", toHub, fromHub))}
	const rest = `"metadata":{"name":"a","labels":{"k":"v"},"odd":0},"status":{"conditions":[{"type":"Ready"}],"off":false}`
	const object = `{"spec":{"count":2,"items":[{"name":"b","x":2},{"name":"a","x":1}]},` + rest + `}`
	for version, spec := range map[string]string{"v2": `{"size":2,`, "v3": `{"count":2,`} {
		out := askAbout(t, provider, abi.StageConvert, convertPhase, object, `{"apiVersion":"a.test/`+version+`"}`)
		want := `{"apiVersion":"a.test/` + version + `","kind":"Thing","spec":` + spec + `"items":[{"name":"a","x":1},{"name":"b","x":2}]},` + rest + `}`
		if !jsonpatch.Equal(out.Object, []byte(want)) {
			t.Errorf("%s: %s %s", version, out.Object, out.Message)
		}
	}
	if out := askAbout(t, provider, abi.StageConvert, convertPhase, object, `{"apiVersion":"a.test/v4"}`); out.Outcome != abi.OutcomeStop || out.Object != nil {
		t.Errorf("an unknown version: %+v", out)
	}
}
