package expression

import (
	"testing"

	"github.com/stagehost/stagehost/api/abi"
)

func TestAnOutlineNarrowsASchema(t *testing.T) {
	const outline = `{"spec":{"ports":[{"port":1},{"name":"a","unknown":1}],"selector":"all of it"}}`
	const want = `{"type":"object","properties":{"spec":{"type":"object","properties":{` +
		`"ports":{"type":"array","items":{"type":"object","properties":{"name":{"type":"string"},"port":{"type":"integer"}}}},` +
		`"selector":{"type":"object","additionalProperties":{"type":"string"}}}}}}`
	service := abi.CELVariable{Name: "s", APIVersion: "v1", Kind: "Service", Outline: []byte(outline)}
	checked, err := Check(abi.CELRequest{Expressions: []string{"s"}, Variables: []abi.CELVariable{service}}, new(int64(maxCost)))
	if err != nil || string(checked.Results[0].Schema) != want {
		t.Errorf("got %s, %v", checked.Results, err)
	}
}
