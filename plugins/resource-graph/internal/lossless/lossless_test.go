package lossless

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tidwall/gjson"
)

// One version has a size in Mi and a flag. The other has whole Gi, and a colour.
func toGi(spec json.RawMessage) (json.RawMessage, error) {
	return fmt.Appendf(nil, `{"gi":%d}`, gjson.GetBytes(spec, "mi").Int()/1024), nil
}

func toMi(spec json.RawMessage) (json.RawMessage, error) {
	return fmt.Appendf(nil, `{"mi":%d}`, gjson.GetBytes(spec, "gi").Int()*1024), nil
}

func TestWhatIsKeptComesBackUnlessItWasEdited(t *testing.T) {
	for _, c := range []struct{ spec, kept, want, keep string }{
		{`{"gi":1}`, ``, `{"mi":1024}`, ``},
		{`{"gi":1}`, `{"mi":1500,"flag":true}`, `{"mi":1500,"flag":true}`, ``},
		{`{"gi":2}`, `{"mi":1500,"flag":true}`, `{"mi":2048,"flag":true}`, ``},
		{`{"gi":1,"colour":"red"}`, ``, `{"mi":1024}`, `{"colour":"red"}`},
		{`{"gi":1}`, `not JSON`, `{"mi":1024}`, ``},
		{`{"gi":1}`, `[1]`, `{"mi":1024}`, ``},
	} {
		got, keep, err := Convert([]byte(c.spec), []byte(c.kept), toMi, toGi)
		if err != nil || !isEqual(got, []byte(c.want)) || string(keep) != c.keep {
			t.Errorf("%+v: got %s, %s and %v", c, got, keep, err)
		}
	}
}

func TestThereAndBackChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		extra := []string{``, `,"flag":false`, `,"deep":{"list":[1,{}],"empty":{}}`}[random.IntN(3)]
		spec := fmt.Appendf(nil, `{"mi":%d%s}`, random.IntN(4)*512, extra)
		there, kept, err := Convert(spec, nil, toGi, toMi)
		if err != nil {
			t.Fatal(err)
		}
		if back, keep, err := Convert(there, kept, toMi, toGi); err != nil || keep != nil || !isEqual(back, spec) {
			t.Fatalf("%s came back as %s, with %s and %v", spec, back, keep, err)
		}
	}
}
