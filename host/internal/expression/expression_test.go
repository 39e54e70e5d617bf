package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/stagehost/stagehost/api/abi"
)

var variables = []abi.CELVariable{
	{
		Name: "app", APIVersion: "example.com/v1", Kind: "App",
		Schema: json.RawMessage(`{"type":"object","properties":{"spec":{"type":"object","properties":{"ratio":{"type":"number"},
			"count":{"type":"integer"},"unset":{"type":"string"},"free":{"type":"object"},
			"timing":{"type":"object","properties":{"every":{"type":"string","format":"duration"},"from":{"type":"string","format":"date"}}},
			"tags":{"type":"array","items":{"type":"string"}}}}}}`),
		Value: json.RawMessage(`{"metadata":{"name":"a","creationTimestamp":"2030-01-02T03:04:05Z"},"spec":{"ratio":2,"count":9007199254740993,"tags":["x","y"],
			"timing":{"every":"1h","from":"2030-01-02"}}}`),
	},
	{Name: "web", APIVersion: "apps/v1", Kind: "Deployment", Value: json.RawMessage(`{"spec":{"replicas":2},"status":{"conditions":[{"type":"Available","status":"True"}]}}`)},
	{Name: "secrets", APIVersion: "v1", Kind: "Secret", List: true, Value: json.RawMessage(`[{"data":{"k":"aGk="}}]`)},
}

func check(t testing.TB, text string) abi.CELChecked { return checkWith(t, abi.CELOptions{}, text) }
func eval(t testing.TB, text string) abi.CELValue    { return evalWith(t, abi.CELOptions{}, text) }

func checkWith(t testing.TB, options abi.CELOptions, text string) abi.CELChecked {
	t.Helper()
	checked, err := Check(abi.CELRequest{Expressions: []string{text}, Variables: variables, CELOptions: options}, new(int64(1<<40)))
	if err != nil {
		t.Fatal(err)
	}
	return checked
}

func evalWith(t testing.TB, options abi.CELOptions, text string) abi.CELValue {
	t.Helper()
	request, schemas := abi.CELRequest{Expressions: []string{text}, CELOptions: options}, checkWith(t, options, "1").Schemas
	for _, v := range variables {
		request.Variables = append(request.Variables, abi.CELVariable{Name: v.Name, Value: v.Value, Schema: schemas[v.Name]})
	}
	evaluated, err := Eval(t.Context(), request, new(int64(1<<40)))
	if err != nil {
		t.Fatal(err)
	}
	return evaluated.Results[0]
}

func TestCheck(t *testing.T) {
	for text, want := range map[string]string{
		`web.spec.replicas * 10`:                           `[web] {"type":"integer"}`,
		`app.spec.?unset`:                                  `[app] {"type":"string"}`,
		`[app.spec.?unset]`:                                `[app] {"type":"array","items":{"type":"string","nullable":true}}`,
		`app.spec.free.any.thing`:                          `[app] {"x-kubernetes-preserve-unknown-fields":true}`,
		`web.spec.selector.matchLabels`:                    `[web] {"type":"object","additionalProperties":{"type":"string"}}`,
		`secrets.map(web, web.metadata.name)`:              `[secrets] {"type":"array","items":{"type":"string"}}`,
		`cel.bind(app, app.spec.count, app)`:               `[app] {"type":"integer"}`,
		`web.spec.?selector.orValue({}) == app`:            `[app web] {"type":"boolean"}`,
		`web.status.conditions[0]`:                         `"lastUpdateTime":{"type":"string","format":"date-time"}`,
		`runtime.newCondition({"type": "A"})`:              `each once and with no quotes`,
		`runtime.newCondition({type: "A"})`:                `needs at least`,
		`runtime.newCondition(web.metadata.labels)`:        `needs at least`,
		`runtime.newCondition({type: "A", status: "Yes"})`: `status must be one of True, False, Unknown`,
		`runtime.condition(web, "A").state`:                `undefined field 'state'`,
		`base64.decode(bytes("aGk="))`:                     `takes a string, or a Secret's value`,
		`web.spec.replica`:                                 `undefined field 'replica' at column 9`,
		`app.metadata.nam`:                                 `undefined field 'nam'`,
		`db.spec`:                                          `undeclared reference to 'db' at column 1`,
		`app.spec.count + "x"`:                             `no matching overload for '_+_' applied to '(int, string)'`,
		"1 +\n)":                                           `at line 2, column 1`,
	} {
		r := check(t, text).Results[0]
		if got := fmt.Sprint(r.Variables, " ", string(r.Schema), r.Error); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestEveryBuiltInKindHasASchema(t *testing.T) {
	for kind := range scheme.Scheme.AllKnownTypes() {
		s, err := schemaReader{}.declared(abi.CELVariable{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind})
		if err != nil || s.Type != "object" {
			t.Errorf("%s: %+v, %v", kind, s, err)
		}
	}
}

func TestEval(t *testing.T) {
	for text, want := range map[string]string{
		`app.spec.ratio * 1.25`: `2.5`,
		`app.spec.count`:        `9007199254740993`,
		`app.metadata.creationTimestamp + duration("1h")`:                                       `"2030-01-02T04:04:05Z"`,
		`[app.spec.?unset, app.spec.?unset.orValue("d")]`:                                       `[null,"d"]`,
		`app.spec.tags.map(t, t.upperAscii()).join("-")`:                                        `"X-Y"`,
		`"a.b".replace(".", "c".replace("c", "d"))`:                                             `"adb"`,
		`"abc".matches("^a") && matches("abc", "c$")`:                                           `true`,
		`["abc".indexOf("c"), [1, 2].indexOf(2), [1, 2].sum()]`:                                 `[2,1,3]`,
		`string(base64.decode(secrets[0].data.k))`:                                              `"hi"`,
		`{"a": 1}.transformMap(k, v, v + 1).merge({"b": 3})`:                                    `{"a":2,"b":3}`,
		`[3, 1, 3].distinct().sortBy(n, n)`:                                                     `[1,3]`,
		`json.marshal(json.unmarshal('{"b":[1],"a":1.5}'))`:                                     `"{\"a\":1.5,\"b\":[1]}"`,
		`base64.encode(hash.md5(""))`:                                                           `"1B2M2Y8AsgTpgAmY7PhCfg=="`,
		`[random.seededString(3, ""), random.seededInt(0, 9, "")]`:                              `["ew0",7]`,
		`lists.removeAtIndex(lists.insertAtIndex([1], 1, 2), 0)`:                                `[2]`,
		`[quantity("1Gi").add(quantity("1Gi")), url("/a?b")]`:                                   `["2Gi","/a?b"]`,
		`cidr("10.0.0.0/8").containsIP("10.1.1.1")`:                                             `true`,
		`json.encode(app.spec.tags)`:                                                            `"[\"x\",\"y\"]"`,
		`semver("1.2.3").major()`:                                                               `1`,
		`"%d".format([size(lists.range(5000).map(i, i))])`:                                      `"5000"`,
		`cel.bind(k, "spec", app[k].tags[size(k) - 3])`:                                         `"y"`,
		`app[?"a" + "b"].or(app.?spec.tags[?0 + 0]).optMap(t, t + t)`:                           `"xx"`,
		`{"a": omit(), "b": [1, omit()]}`:                                                       `{"b":[1]}`,
		`{"a": {"b": 1, "c": [1]}}.deepMerge({"a": {"c": [2]}, "d": 3})`:                        `{"a":{"b":1,"c":[2]},"d":3}`,
		`runtime.newCondition({type: "A", status: runtime.condition(web, "Available").status})`: `{"message":"","reason":"","status":"True","type":"A"}`,
		`runtime.condition(app, "Available").status`:                                            `""`,
		`runtime.newCondition({type: "A", status: app.metadata.name})`:                          `runtime.newCondition: status must be one of True, False, Unknown, and is "a"`,
		`[secrets[0].data.k, app.spec.timing.every, json.unmarshal("1") + 1]`:                   `["aGk=","1h",2]`,
		`true || app.spec.unset == ""`:                                                          `true`,
		`app.spec.unset`:                                                                        `missing: no such key: unset`,
		`app.spec.unset.replace("a", "b")`:                                                      `missing: no such key: unset`,
		`app.spec.tags[2]`:                                                                      `missing: index out of bounds: 2`,
		`1 / 0`:                                                                                 `division by zero`,
		`{1: 2}`:                                                                                `a map with a key of type int has no JSON form`,
	} {
		r := eval(t, text)
		got := string(r.Value) + r.Error
		if r.Missing {
			got = "missing: " + got
		}
		if problem := check(t, text).Results[0].Error; got != want || problem != "" {
			t.Errorf("%s: got %s, want %s; the check says %q", text, got, want, problem)
		}
	}
}

func TestFormatsAndDoubles(t *testing.T) {
	options := abi.CELOptions{Formats: true, Doubles: true}
	for text, want := range map[string]string{
		`string(secrets[0].data.k)`:                             `"hi"`,
		`secrets[0].data.k == b"hi"`:                            `true`,
		`string(base64.decode(secrets[0].data["k"]))`:           `"hi"`,
		`secrets[0].data.?k.orValue(b"")`:                       `"aGk="{"type":"string","format":"byte"}`,
		`app.spec.timing.every > duration("59m")`:               `true`,
		`app.spec.timing.from.getMonth()`:                       `0`,
		`json.marshal(app.spec.timing)`:                         `"{\"every\":\"1h\",\"from\":\"2030-01-02\"}"`,
		`timestamp("2030-01-02T03:04:05.6+01:00")`:              `"2030-01-02T02:04:05Z"{"type":"string","format":"date-time"}`,
		`json.unmarshal("3") / 2.0`:                             `1.5{"type":"number"}`,
		`secrets[0].data.transformList(k, v, {"k": k, "v": v})`: `[{"k":"k","v":"aGk="}]{"type":"array","items":{"type":"object","properties":{"v":{"type":"string","format":"byte"}}}}`,
		`[secrets[0].data.k, "aGk="]`:                           `["aGk=","aGk="]`,
	} {
		r := evalWith(t, options, text)
		if got, problem := string(r.Value)+string(r.Schema)+r.Error, checkWith(t, options, text).Results[0].Error; got != want || problem != "" {
			t.Errorf("%s: got %s, want %s; the check says %q", text, got, want, problem)
		}
	}
	if r := evalWith(t, options, `app.spec.count > 0 ? omit() : "a"`); !r.Omitted || string(r.Value) != "null" {
		t.Errorf("omit() gives %+v", r)
	}
}

// doubled binds v to what a step makes of it, again and again.
func doubled(first, step, last string, times int) string {
	return "cel.bind(v, " + first + ", " + strings.Repeat("cel.bind(v, "+step+", ", times) + last + strings.Repeat(")", times+1)
}

// Each of these would take terabytes or hours.
func TestCostIsChargedBeforeTheWork(t *testing.T) {
	for _, text := range []string{
		doubled(`"aaaa"`, `v + v`, `v`, 45),
		doubled(`[1]`, `v + v`, `1 in v`, 45),
		doubled(`[1]`, `[v, v]`, `v`, 45),
		doubled(`{"a": 1}`, `{"a": v, "b": v}`, `v == v`, 45),
		doubled(`[1]`, `[v, v]`, `json.marshal(optional.of(v))`, 45),
		doubled(`"aaaa"`, `v + v`, `v.replace("a", v).replace("a", v)`, 15),
		doubled(`"aaaa"`, `v + v`, `lists.range(99999).map(i, "").join(v)`, 15),
		doubled(`"aaaa"`, `v + v`, `lists.range(99999).all(i, size(v) > 0 || true)`, 17),
		doubled(`"aaaa"`, `v + v`, `lists.range(99999).all(i, !{"a": 1}[?v].hasValue())`, 17),
		`lists.range(99999).distinct()`,
		`lists.range(99999).all(a, lists.range(99999).all(b, true))`,
		`cel.bind(l, lists.range(99999), l.all(a, l.all(b, true)))`,
	} {
		if r := eval(t, text); !strings.Contains(r.Error, "costs more than the limit") {
			t.Errorf("%s: %.100s", text, string(r.Value)+r.Error)
		}
	}
	request := abi.CELRequest{Expressions: []string{`lists.range(1000)`, `1`}}
	if _, err := Eval(t.Context(), request, new(int64(1000))); !errors.Is(err, ErrOverBudget) {
		t.Errorf("evaluating: %v", err)
	}
	if _, err := Check(request, new(int64(checkCost))); !errors.Is(err, ErrOverBudget) {
		t.Errorf("checking: %v", err)
	}
}

func FuzzExpression(f *testing.F) {
	f.Add(`app.spec.tags.map(t, t.replace("x", web.?kind.orValue(""))).join()`)
	f.Add(`json.unmarshal("[1]")[?0].optMap(n, {"a": quantity(string(n))})`)
	f.Add(`[runtime.newCondition({type: "A", status: runtime.condition(web, "B").status}), omit()].deepMerge(base64.decode(secrets[0].data.k))`)
	f.Fuzz(func(t *testing.T, text string) {
		options := abi.CELOptions{Formats: len(text)%2 == 0, Doubles: len(text)%3 == 0}
		checkWith(t, options, text)
		if r := evalWith(t, options, text); r.Error == "" && !json.Valid(r.Value) {
			t.Errorf("%s gives %s", text, r.Value)
		}
	})
}

func TestMapsAreWalkedInTheOrderOfTheirKeys(t *testing.T) {
	env := abi.CELVariable{Name: "env", Value: []byte(`{"h":"8","c":"3","a":"1","f":"6","b":"2","g":"7","e":"5","d":"4"}`)}
	for text, want := range map[string]string{
		`env.map(k, k).join()`:                                 `"abcdefgh"`,
		`env.filter(k, k > "b").join()`:                        `"cdefgh"`,
		`env.transformList(k, v, v).join()`:                    `"12345678"`,
		`env.transformMapEntry(k, v, {v: k}).map(k, k).join()`: `"12345678"`,
		`{10: 0, 9: 0, 2: 0, "a": 0, true: 0}.map(k, k)`:       `[true,2,9,10,"a"]`,
	} {
		for range 20 {
			budget := int64(maxCost)
			got, err := Eval(t.Context(), abi.CELRequest{Expressions: []string{text}, Variables: []abi.CELVariable{env}}, &budget)
			if err != nil || string(got.Results[0].Value) != want {
				t.Fatalf("%s gives %s, %v; want %s", text, fmt.Sprintf("%s %s", got.Results[0].Value, got.Results[0].Error), err, want)
			}
		}
	}
}
