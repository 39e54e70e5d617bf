package plugin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/grant"
)

const provides = `"provides":[{"apiVersion":"a.io/v1","kind":"A","stages":{"normal":[{"name":"x"}]}}]`

var mistakes = map[string]string{
	`{"abi":2,"provides":"changed"}`:                           "needs ABI version 2",
	`{"name":"p",` + provides + `}`:                            `"abi": 1`,
	`{"abi":1,"name":"P",` + provides + `}`:                    `name "P"`,
	`{"abi":1,"name":"p"}`:                                     "neither provides nor extends",
	`{"abi":1,"name":"p","provides":[{}]}`:                     "needs apiVersion and kind",
	`{"abi":1,"name":"p","crds":["kind: X"],` + provides + `}`: "crds[0]",
	`{"abi":1,"name":"p","provides":[{"apiVersion":"stagehost.dev/v1alpha1","kind":"Plugin"}]}`:                             "the host's own",
	`{"abi":1,"name":"p","provides":[{"name":"n","selector":"a in"}]}`:                                                      "selector",
	`{"abi":1,"name":"p","provides":[{"name":"n","stages":{"normal":[{"name":"x"},{"name":"x"}]}}]}`:                        "two phases named x",
	`{"abi":1,"name":"p","extends":[{"group":"a.io/v1","kind":"A","stage":"normal","name":"x"}]}`:                           "a group has no version",
	`{"abi":1,"name":"p","extends":[{"kind":"A","stage":"normal","name":"x","before":"a","after":"b"}]}`:                    "only one of",
	`{"abi":1,"name":"p","permissions":{"kube":[{"apiGroups":[""],"resources":["a"],"verbs":["watch"]}]},` + provides + `}`: `verb "watch"`,

	guarding("coordination.k8s.io/v1", "Lease", `{"validate":[{"name":"x"}]}`): "never intercepts",
	guarding("v1", "Pod", `{"mutate":[{"name":"x","operations":["DELETE"]}]}`): "only a validate phase",
	guarding("v1", "Pod", `{"validate":[{"name":"x","operations":["GET"]}]}`):  `operation "GET"`,
	guarding("v1", "Pod", `{"validate":[{"name":"x","memoize":{}}]}`):          "is memoized",
	guarding("v1", "Pod", `{"normal":[{"name":"x","optional":true}]}`):         "is optional",
	guarding("v1", "Pod", `{"convert":[{"name":"x"}]}`):                        "must ship the kind's CRD",
	guarding("v1", "Pod", `{"convert":[{"name":"x","onFailure":"ignore"}]}`):   "would lose data",
}

func guarding(apiVersion, kind, stages string) string {
	return fmt.Sprintf(`{"abi":1,"name":"p","provides":[{"apiVersion":%q,"kind":%q,"name":"n","stages":%s}]}`, apiVersion, kind, stages)
}

func TestMistakesAreNamed(t *testing.T) {
	for description, want := range mistakes {
		if _, err := parseDescription([]byte(description)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", description, err, want)
		}
	}
}

// What a plugin asks for, granted as it stands, is always enough.
func FuzzDescription(f *testing.F) {
	for description := range mistakes {
		f.Add([]byte(description))
	}
	f.Add([]byte(`{"abi":1,"name":"p","future":1,"provides":[{"name":"n","selector":{"matchLabels":{"a":"b"}}}],"permissions":{` +
		`"kube":[{"apiGroups":["*"],"resources":["a"],"verbs":["*"],"namespaces":["n"]}],"http":[{"origin":"https://*.{namespace}.a"}],"state":[{"key":"a/b"}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if d, err := parseDescription(data); err == nil {
			if missing := grant.New(d.Name, d.Asked, &d.Asked).Missing(); len(missing) > 0 {
				t.Errorf("missing %q", missing)
			}
		}
	})
}
