package sdk

import (
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"testing"
)

// refusingHost notes each call.
type refusingHost struct{ calls []string }

func (h *refusingHost) Call(name string, request []byte) []byte {
	h.calls = append(h.calls, name+" "+string(request))
	return []byte(`{"error":{"reason":"BadRequest"}}`)
}

func (*refusingHost) Log(slog.Level, string) {}

func TestTheHostHearsOfAnApplyThatCannotBeEncoded(t *testing.T) {
	host := &refusingHost{}
	err := Kube{host: host}.Apply(t.Context(), Object{"data": math.NaN()})
	if err == nil || err.Error() != "encoding the request of kube_apply: json: unsupported value: NaN" {
		t.Errorf("the error is %v", err)
	}
	if want := []string{`kube_apply {"objects":"unencodable"}`}; !slices.Equal(host.calls, want) {
		t.Errorf("the calls are %q, want %q", host.calls, want)
	}
}

func TestWhatAnApplySends(t *testing.T) {
	raw := json.RawMessage(`{"kind": "A"}`)
	for want, objects := range map[string][]any{
		`{"objects":null,"noResult":true}`:                         nil,
		`{"objects":[{"kind": "A"},{"kind":"B"}],"noResult":true}`: {raw, Object{"kind": "B"}},
		`{"objects":[{"kind": "A"}]}`:                              {&raw},
		// An empty list would have the host prune the phase's children.
		`{"objects":"unencodable"}`: {json.RawMessage("\n")},
	} {
		host := &refusingHost{}
		err := Kube{host: host}.Apply(t.Context(), objects...)
		if err == nil || !slices.Equal(host.calls, []string{"kube_apply " + want}) {
			t.Errorf("the calls are %q, want %s: %v", host.calls, want, err)
		}
	}
}
