package clusters

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/offline"
)

func newSession(t *testing.T) *session.Session {
	objects, err := cache.New(t.Context(), offline.New().Config(), cache.Options{})
	if err != nil {
		t.Fatal(err)
	}
	sess, release := session.Open(objects, kube.Host)
	t.Cleanup(release)
	return sess
}

// Only NoSuchCluster lets a pass give up on the children that are there.
func TestWhyAClusterCannotBeReached(t *testing.T) {
	listing := func(clusters ...abi.Cluster) *Fleet {
		f := NewFleet(true, nil, logr.Discard())
		f.Know(clusters)
		return f
	}
	engaged := listing(abi.Cluster{Name: "a"})
	engaged.Engage(t.Context(), "a", "https://a.invalid", http.NewFileTransport(http.Dir(t.TempDir())))
	for name, c := range map[string]struct {
		fleet *Fleet
		want  string
	}{
		"no fleet":            {nil, "ServiceUnavailable this host reaches only its own"},
		"not listed yet":      {NewFleet(true, nil, logr.Discard()), "ServiceUnavailable the host has not listed"},
		"not in the list":     {listing(), "NoSuchCluster"},
		"listed, and failing": {listing(abi.Cluster{Name: "a", Reason: "Bad", Message: "no token"}), "ServiceUnavailable cluster a is not connected: no token"},
		"may yet be engaged":  {NewFleet(false, nil, logr.Discard()), "ServiceUnavailable cluster a is not connected"},
		"engaged":             {engaged, "<nil>"},
	} {
		_, err := c.fleet.Reach(newSession(t), "a")
		if got := fmt.Sprintf("%s %v", apierrors.ReasonForError(err), err); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestWhichChangesAPassIsToldOf(t *testing.T) {
	a, b := abi.Cluster{Name: "a"}, abi.Cluster{Name: "b"}
	for name, c := range map[string]struct {
		after []abi.Cluster
		want  bool
	}{
		"none":           {[]abi.Cluster{a, b}, false},
		"another's":      {[]abi.Cluster{a}, false},
		"it is gone":     {[]abi.Cluster{b}, true},
		"its labels":     {[]abi.Cluster{{Name: "a", Labels: map[string]string{"k": "v"}}, b}, true},
		"it is deleting": {[]abi.Cluster{{Name: "a", Deleting: true}, b}, true},
	} {
		f, sess := NewFleet(true, nil, logr.Discard()), newSession(t)
		f.Know([]abi.Cluster{a, b})
		if listed, err := f.List(sess, func(name string) bool { return name == "a" }); len(listed) != 1 || err != nil {
			t.Fatal(listed, err)
		}
		f.Know(c.after)
		if got := f.HasChanged(sess, "a") || f.HasChanged(sess, "b"); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
