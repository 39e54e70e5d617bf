package graph

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestReadsAbsentField(t *testing.T) {
	spec := gjson.Parse(`{"size":{"gi":1},"ports":[{}],"address":"db"}`)
	for expression, want := range map[string]bool{
		`schema.spec.size.gi * 2`:                   false,
		`schema.spec.size.mi * 2`:                   true,
		`schema.spec.size.gi + schema.spec.?more.n`: true,
		`schema.spec.ports.map(p, p.name)`:          false,
		`schema.spec.address.split(":")[1]`:         false,
		`schema.spec.other.split(":")[1]`:           true,
	} {
		if got := ReadsAbsentField(expression, spec); got != want {
			t.Errorf("%s: got %t", expression, got)
		}
	}
}
