package simpleschema

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestWithDefaults(t *testing.T) {
	const port = `{"properties":{"protocol":{"default":"TCP"}}}`
	schema := gjson.Parse(`{"properties":{"unit":{"default":"Gi"},"main":{"default":{},"properties":{"n":{"default":1}}},
		"list":{"items":` + port + `},"map":{"additionalProperties":` + port + `}}}`)
	for value, want := range map[string]string{
		`{}`: `{"main":{"n":1},"unit":"Gi"}`,
		`{"unit":"","main":{"n":9007199254740993},"list":[{}],"map":{"a":{}}}`: `{"list":[{"protocol":"TCP"}],"main":{"n":9007199254740993},"map":{"a":{"protocol":"TCP"}},"unit":""}`,
	} {
		if got := string(WithDefaults(schema, gjson.Parse(value))); got != want {
			t.Errorf("%s gives %s", value, got)
		}
	}
}
