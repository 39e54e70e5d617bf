package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	kubeyaml "sigs.k8s.io/yaml"
)

const roomy = 1 << 20

func TestDecodeYAML(t *testing.T) {
	for text, want := range map[string]string{
		"":                                         ``,
		"# only a comment\n---\n\n---\nnull\n":     ``,
		"\ufeffa: 1\r\n--- # next\r\nb: <2>\r\n":   `{"a":1} {"b":"<2>"}`,
		"a: 1\n\ufeffb: 2\n":                       `{"a":1} {"b":2}`,
		"--- {a: 1}\n--- [b]\n...\n":               `{"a":1} ["b"]`,
		"a: |\n  ---\n  text\n---x: 1\n":           `{"---x":1,"a":"---\ntext\n"}`,
		"%YAML 1.1\n---\n1: yes\nb: &x [1]\nc: *x": `{"1":true,"b":[1],"c":[1]}`,
		"a: 1\n---\nb: 2\nc: d: e\n":               `line 4: mapping values are not allowed in this context`,
		"a: 1\n---\nb: *missing\n":                 `the document at line 2: unknown anchor 'missing' referenced`,
	} {
		documents, err := DecodeYAML([]byte(text), roomy)
		got := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%s", documents), "["), "]")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func randomValue(r *rand.Rand, depth int) any {
	scalars := []any{"", "yes", "1e3", "---", "a\n---\nb\n", "# c", "é\u2028", true, nil, 0, -1 << 40, 0.5}
	if depth == 0 || r.IntN(3) == 0 {
		return scalars[r.IntN(len(scalars))]
	}
	fields, items := map[string]any{}, []any{}
	for i := range r.IntN(4) {
		fields[fmt.Sprint(scalars[r.IntN(5)], i)], items = randomValue(r, depth-1), append(items, randomValue(r, depth-1))
	}
	return []any{fields, items}[r.IntN(2)]
}

func TestDecodeYAMLAgreesWithKubernetes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var text []byte
		var want, got []any
		for range 1 + r.IntN(4) {
			document, _ := kubeyaml.Marshal(map[string]any{"k": randomValue(r, 4)})
			var value any
			if err := kubeyaml.Unmarshal(document, &value); err != nil {
				t.Fatal(err)
			}
			text, want = append(append(text, "---\n"...), document...), append(want, value)
		}
		documents, err := DecodeYAML(text, roomy)
		encoded, _ := json.Marshal(documents)
		if err := errors.Join(err, json.Unmarshal(encoded, &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\ngives %s, %v", text, encoded, err)
		}
	}
}

func TestBombsAreTooLarge(t *testing.T) {
	aliases := "a: &a " + strings.Repeat("x", 10000) + "\nb: [" + strings.Repeat("*a,", 200) + "]"
	if _, err := DecodeYAML([]byte(aliases), roomy); !errors.Is(err, ErrTooLarge) {
		t.Errorf("aliases: %v", err)
	}
	zeros := make([]byte, roomy+1)
	if _, err := Gunzip(Gzip(zeros), roomy); !errors.Is(err, ErrTooLarge) {
		t.Errorf("gzip: %v", err)
	}
	if data, err := Gunzip(Gzip(zeros), roomy+1); err != nil || !bytes.Equal(data, zeros) {
		t.Errorf("at the limit: %d bytes, %v", len(data), err)
	}
}

func FuzzDecodeYAML(f *testing.F) {
	f.Add([]byte("a: &a [1, {b: c}]\n---\n? [x]\n: !!binary aGk=\n<<: {d: .inf}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		documents, _ := DecodeYAML(text, roomy)
		for _, document := range documents {
			if !json.Valid(document) {
				t.Errorf("%q gives %s", text, document)
			}
		}
	})
}

func TestTabsAndFencesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n\tb: 1":                     "line 2 is indented with a tab",
		"\ta: 1\n":                       "line 1 is indented with a tab",
		"a: 1\n---\nb:\n  c: 1\n\td: 2":  "line 5 is indented with a tab",
		"a:\r\n  - x\r\n\t- y\r\n":       "line 3 is indented with a tab",
		"a: |\n  text\n\tmore\n":         "line 3 is indented with a tab",
		"```yaml\na: 1\n```\n":           "line 1 is a Markdown fence",
		"a: 1\n```\n":                    "line 2 is a Markdown fence",
		"a: |\n  ```\n  \tcode\nb: @x\n": "line 4: found character",
	} {
		if _, err := DecodeYAML([]byte(text), 1<<20); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
