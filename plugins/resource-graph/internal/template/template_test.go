package template

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// Here the value of an expression is its own text, read as JSON.
func TestRewrite(t *testing.T) {
	for document, want := range map[string]string{
		`{"a":"${1}","b":["x${\"y\"}${2}z",3,null]}`: `{"a":1,"b":["xy2z",3,null]}`,
		`{"a":"${null}","b":["${null}","${{}}"]}`:    `{"a":null,"b":[null,{}]}`,
		`{"a":"${}","b":["${}","${{}}"]}`:            `{"b":[{}]}`,
		`{"${key}":"$ {a}"}`:                         `{"${key}":"$ {a}"}`,
		`{"a":"${\"${HOME}\"}/bin"}`:                 `{"a":"${HOME}/bin"}`,
		`{"a":[1,"x${[]}"]}`:                         `doc.a[1]: ${[]} is a list`,
		`{"a":{"b":"${f(${g})}"}}`:                   `doc.a.b: an expression cannot hold another`,
		`{"a":"${1} costs ${ or {}"}`:                `{"a":"1 costs ${ or {}"}`,
	} {
		got, err := Rewrite("doc", gjson.Parse(document), func(_ string, text Text) (json.RawMessage, error) {
			return text.Fill(func(expression string) (json.RawMessage, error) { return json.RawMessage(expression), nil })
		})
		if err == nil && string(got) != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %s and %v, want %s", document, got, err, want)
		}
	}
}

func TestParseUndoesJoining(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	mix := func(parts ...string) (text string) {
		for range random.IntN(4) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	literal := func() string { return mix("a", "}", "'", `"`, "$ ", "//", `\`) }
	for range 2000 {
		want := Text{Literals: []string{literal()}}
		joined := want.Literals[0]
		for range random.IntN(4) {
			expression, after := mix("a", `"}"`, `'"'`, `"\""`, `{"a":{}}`, `'${b}'`, "// it's }\n", `'\\'`), literal()
			want.Expressions, want.Literals = append(want.Expressions, expression), append(want.Literals, after)
			joined += "${" + expression + "}" + after
		}
		if got, err := Parse(joined); err != nil || !slices.Equal(got.Literals, want.Literals) || !slices.Equal(got.Expressions, want.Expressions) {
			t.Fatalf("%q: got %q and %v, want %q", joined, got, err, want)
		}
	}
}

func TestAStrayApostropheLeavesAnExpression(t *testing.T) {
	if got, err := Parse("${'a}"); err != nil || !got.IsWhole() {
		t.Errorf("got %q and %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`a ${"}" + {'b': 1}} ${ // c`)
	f.Fuzz(func(t *testing.T, s string) {
		text, err := Parse(s)
		if err != nil {
			return
		}
		joined := text.Literals[0]
		for i, expression := range text.Expressions {
			joined += "${" + expression + "}" + text.Literals[i+1]
		}
		if joined != s {
			t.Errorf("%q became %q", s, text)
		}
	})
}
