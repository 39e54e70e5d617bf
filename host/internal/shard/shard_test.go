package shard

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
)

func entry(name, digest string, ready health.Report) v1alpha1.ShardStatus {
	status := v1alpha1.ShardStatus{Name: name, Wanted: &v1alpha1.Revision{Digest: digest}, Serving: &v1alpha1.Revision{Digest: digest}}
	ready.Set(&status.Conditions, 1)
	return status
}

var (
	serves     = health.Ready(health.ReasonServing, "serves")
	onTrial    = health.Ready(health.ReasonProbation, "tried")
	rolledBack = health.NotReady(health.ReasonRolledBack, "crashed")
)

func TestSumUpIsTheSameWhoeverWrites(t *testing.T) {
	for name, c := range map[string]struct {
		a, b v1alpha1.ShardStatus
		want health.Report
	}{
		"they agree":       {entry("a", "1", serves), entry("b", "1", serves), serves},
		"one is on trial":  {entry("a", "1", serves), entry("b", "1", onTrial), health.Ready(health.ReasonProbation, "shard b: tried")},
		"one is not ready": {entry("a", "2", onTrial), entry("b", "1", rolledBack), health.NotReady(health.ReasonRolledBack, "shard b: crashed")},
		"versions differ":  {entry("a", "1", serves), entry("b", "2", serves), health.NotReady(health.ReasonShardsDiffer, "shard a: serves; shard b: serves")},
	} {
		for _, entries := range [][]v1alpha1.ShardStatus{{c.a, c.b}, {c.b, c.a}} {
			var status v1alpha1.PluginStatus
			SumUp(&status, entries)
			if got := health.Of(status.Conditions); got != c.want {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		}
		if Agree(c.a, c.b) != (c.want == serves) {
			t.Errorf("%s: Agree is %t", name, Agree(c.a, c.b))
		}
	}
}

func TestOnlyAShardThatIsAheadUpdatesCRDs(t *testing.T) {
	status := v1alpha1.PluginStatus{Wanted: &v1alpha1.Revision{Digest: "2"}, Shards: []v1alpha1.ShardStatus{entry("ahead", "2", serves), entry("behind", "1", serves)}}
	for _, c := range []struct {
		shard, wants string
		may          bool
	}{
		{"ahead", "2", true},
		{"behind", "1", false},
		{"behind", "3", true},
		{"joining", "3", false},
		{"joining", "2", true},
	} {
		if got := (Shard{Name: c.shard}).MayUpdateCRDs(status, &v1alpha1.Revision{Digest: c.wants}); got != c.may {
			t.Errorf("shard %s with version %s: got %t", c.shard, c.wants, got)
		}
	}
}

func TestAShardHasTheObjectsOfItsSelector(t *testing.T) {
	a, unlabelled := Shard{Name: "a", Selector: labels.SelectorFromSet(labels.Set{"shard": "a"})}, &kube.Object{}
	if a.Has(unlabelled) || a.Scope().Labels != "shard=a" || !(Shard{}).Has(unlabelled) || (Shard{}).Scope() != (kube.Scope{}) {
		t.Errorf("shard a has scope %v, and no shard %v", a.Scope(), Shard{}.Scope())
	}
}
