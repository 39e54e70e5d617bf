package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

type widget struct {
	Metadata
	Spec   struct{ Size int } `json:"spec"`
	Status struct {
		Count int    `json:"count"`
		Note  string `json:"note,omitempty"`
	} `json:"status"`
}

func nothing[P any](context.Context, *Group[P]) error { return nil }

type silentHost struct{}

func (silentHost) Call(string, []byte) []byte { return []byte(`{"result":{}}`) }
func (silentHost) Log(slog.Level, string)     {}

func TestDescribe(t *testing.T) {
	r := newRegistry(Plugin{Name: "p"}, []Part{
		Provider[*widget]{APIVersion: "a.io/v1", Kind: "Widget", ReconcileDelete: Phases(Named("drain", nothing[*widget]))},
		Extension[Object]{Group: "b.io", Kind: "Other", Stage: abi.StageNormal, After: "render", Phase: Named("mirror", nothing[Object])},
	})
	r.warm()
	got, err := r.describe()
	want := `{"abi":1,"name":"p","provides":[{"apiVersion":"a.io/v1","kind":"Widget","stages":{"delete":[{"name":"drain"}]}}],` +
		`"extends":[{"group":"b.io","kind":"Other","stage":"normal","name":"mirror","after":"render"}]}`
	if string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := (*registry)(nil).describe(); !errors.Is(err, errNotRegistered) {
		t.Errorf("with no Register: %v", err)
	}
}

func TestRun(t *testing.T) {
	for _, c := range []struct {
		name, fields string
		phase        func(*widget) error
		want         string
	}{
		{"a zero that is not stored is set", `"spec":{}`, func(*widget) error { return nil }, `{"status":{"count":0}}`},
		{"fields of others are left alone", `"status":{"count":1,"theirs":1}`, func(*widget) error { return nil }, `{}`},
		{"a cleared field is removed", `"status":{"count":1,"note":"x"}`, func(w *widget) error { w.Status.Note = ""; return nil }, `{"status":{"note":null}}`},
		{"status survives a wrapped wait", `"status":{"count":1}`, func(w *widget) error {
			w.Status.Count = 2
			return fmt.Errorf("outer: %w", Wait("Soon", "inner"))
		}, `{"outcome":"wait","reason":"Soon","message":"outer: inner","status":{"count":2}}`},
		{"a host error keeps its reason", `"status":{"count":1}`, func(*widget) error { return &abi.Error{Reason: "Conflict", Message: "m"} },
			`{"outcome":"retry","reason":"Conflict","message":"m"}`},
	} {
		r := newRegistry(Plugin{}, []Part{Provider[*widget]{APIVersion: "a.io/v1", Kind: "Widget",
			ReconcileNormal: Phases(Named("p", func(_ context.Context, g *Group[*widget]) error { return c.phase(g.Object) }))}})
		got, err := r.run(t.Context(), silentHost{}, []byte(`{"stage":"normal","phase":"p","object":{"apiVersion":"a.io/v1","kind":"Widget",`+c.fields+`}}`))
		if string(got) != c.want {
			t.Errorf("%s: got %s, %v", c.name, got, err)
		}
	}
}

func TestPhaseLists(t *testing.T) {
	phase := func(name string) Phase[Object] { return Named(name, nothing[Object]) }
	list := Phases(phase("a"), phase("b"), phase("c"))
	var got []string
	for _, edited := range []PhaseList[Object]{
		list.Append(phase("x")), list.InsertBefore("b", phase("x")), list.InsertAfter("b", phase("x")),
		list.Replace("b", phase("x")), list.Replace("b"), list.MoveBefore("c", "a"), list.MoveAfter("a", "b"), list,
	} {
		var names string
		for _, p := range edited {
			names += p.Name
		}
		got = append(got, names)
	}
	if diff := cmp.Diff([]string{"abcx", "axbc", "abxc", "axc", "ac", "cab", "bac", "abc"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestMergePatchLeadsFromBeforeToAfter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var object func(depth int) Object
	object = func(depth int) Object {
		o := Object{}
		for _, key := range []string{"a", "b.c", `"`}[:random.IntN(4)] {
			o[key] = []any{random.IntN(2), "", []int{random.IntN(2)}}[random.IntN(3)]
			if depth > 0 && random.IntN(2) == 0 {
				o[key] = object(depth - 1)
			}
		}
		return o
	}
	for range 3000 {
		before, _ := json.Marshal(object(2))
		after, _ := json.Marshal(object(2))
		patch, got := mergePatch(gjson.ParseBytes(before), gjson.ParseBytes(before), gjson.ParseBytes(after)), before
		if patch != nil {
			got, _ = jsonpatch.MergePatch(before, patch)
		}
		if !jsonpatch.Equal(got, after) {
			t.Fatalf("%s with patch %s is %s, not %s", before, patch, got, after)
		}
	}
}

func TestNoKubernetesDependency(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./...").Output()
	if err != nil || strings.Contains(string(out), "k8s.io") {
		t.Errorf("%v\n%s", err, out)
	}
}
