package session

import (
	"testing"

	"github.com/stagehost/stagehost/host/internal/kube"
)

func TestWhoseVersionAWriteIsAnsweredWith(t *testing.T) {
	answer := &kube.Object{}
	answer.ResourceVersion = "7"
	for name, c := range map[string]struct {
		precondition string
		want         authorship
	}{
		"a guarded write that changed the object": {"6", ownVersion},
		"a guarded write that changed nothing":    {"7", sameVersion},
		"a write with no guard":                   {"", anyonesVersion},
	} {
		if got := authorshipOf(answer, c.precondition); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
