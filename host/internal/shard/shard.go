// Package shard says which objects a host serves, and sums up what the shards report of a Plugin. It is pure.
//
// No shard is in charge of the others. Each writes its own entry in a Plugin's status, and with it the rest as a
// function of all entries, so whichever writes last writes the same.
package shard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Shard is the part of the objects that a host serves. The zero value is all of them.
type Shard struct {
	Name     string
	Selector labels.Selector
	// Lease is namespace/name, or empty.
	Lease string
}

// IsSet is false for a host that serves every object.
func (s Shard) IsSet() bool { return s.Name != "" }

// Scope is that of a watch of the shard's objects.
func (s Shard) Scope() kube.Scope {
	if !s.IsSet() {
		return kube.Scope{}
	}
	return kube.Scope{Labels: s.Selector.String()}
}

// Has reports whether an object is the shard's.
func (s Shard) Has(object *kube.Object) bool {
	return !s.IsSet() || s.Selector.Matches(labels.Set(object.Labels))
}

// Standing returns the shard's own entry and the others. A shard with none yet takes up where the rest stand.
func (s Shard) Standing(status v1alpha1.PluginStatus) (own v1alpha1.ShardStatus, others []v1alpha1.ShardStatus) {
	own = v1alpha1.ShardStatus{Name: s.Name, Serving: status.Serving, LastGood: status.LastGood, RolledBack: status.RolledBack, UsedApprovals: status.UsedApprovals}
	if !s.IsSet() {
		own.Conditions = slices.Clone(status.Conditions)
	}
	for _, entry := range status.Shards {
		if entry.Name == s.Name {
			own = *entry.DeepCopy()
		} else {
			others = append(others, entry)
		}
	}
	return own, others
}

// Registers reports whether this is the host that registers a plugin's webhooks and migrates its objects. Of several shards
// that is the first by name.
func (s Shard) Registers(status v1alpha1.PluginStatus) bool {
	return !s.IsSet() || !slices.ContainsFunc(status.Shards, func(other v1alpha1.ShardStatus) bool { return other.Name < s.Name })
}

// MayUpdateCRDs keeps a shard that lags from undoing what a newer version has installed.
func (s Shard) MayUpdateCRDs(status v1alpha1.PluginStatus, wanted *v1alpha1.Revision) bool {
	own, others := s.Standing(status)
	return len(others) == 0 || digestOf(status.Wanted) == wanted.Digest || MovesOn(own, others, wanted)
}

// MovesOn reports whether a shard has just come to want another module, which is then taken for the newest. What one brings
// along when it joins the others may as well be old.
func MovesOn(own v1alpha1.ShardStatus, others []v1alpha1.ShardStatus, wanted *v1alpha1.Revision) bool {
	return digestOf(wanted) != "" && digestOf(wanted) != digestOf(own.Wanted) && (len(own.Conditions) > 0 || len(others) == 0)
}

func digestOf(revision *v1alpha1.Revision) string {
	if revision == nil {
		return ""
	}
	return revision.Digest
}

// Agree reports whether two shards have come as far.
func Agree(a, b v1alpha1.ShardStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration && health.Of(a.Conditions) == health.Of(b.Conditions) && plugin.SameVersion(a.Serving, b.Serving)
}

// SumUp sets a Plugin's status from the entries of all that serve it, and returns the shard that has the newest version.
func SumUp(status *v1alpha1.PluginStatus, entries []v1alpha1.ShardStatus) (newest string) {
	slices.SortFunc(entries, func(a, b v1alpha1.ShardStatus) int { return cmp.Compare(a.Name, b.Name) })
	worst := slices.MinFunc(entries, func(a, b v1alpha1.ShardStatus) int { return rank(a) - rank(b) })
	latest := slices.MaxFunc(entries, func(a, b v1alpha1.ShardStatus) int { return a.WantedSince.Compare(b.WantedSince.Time) })
	oldest := slices.MinFunc(entries, func(a, b v1alpha1.ShardStatus) int { return cmp.Compare(a.ObservedGeneration, b.ObservedGeneration) })
	status.ObservedGeneration = oldest.ObservedGeneration
	status.Wanted = latest.Wanted
	status.Serving = worst.Serving
	status.LastGood = worst.LastGood
	status.RolledBack = worst.RolledBack
	status.UsedApprovals = worst.UsedApprovals
	status.AwaitingApproval = nil
	for _, entry := range entries {
		status.AwaitingApproval = lists.Union(status.AwaitingApproval, entry.AwaitingApproval...)
	}

	for _, conditionType := range []string{pipeline.ConditionReady, health.ConditionPulled} {
		if condition, found := sumUpCondition(entries, worst, conditionType); found {
			condition.ObservedGeneration = status.ObservedGeneration
			meta.SetStatusCondition(&status.Conditions, condition)
		} else {
			meta.RemoveStatusCondition(&status.Conditions, conditionType)
		}
	}
	return latest.Name
}

// rank is lowest for a shard that is not ready.
func rank(s v1alpha1.ShardStatus) int {
	ready := health.Of(s.Conditions)
	switch {
	case !ready.IsReady:
		return 0
	case ready.Reason != health.ReasonServing:
		return 1
	}
	return 2
}

func sumUpCondition(entries []v1alpha1.ShardStatus, worst v1alpha1.ShardStatus, conditionType string) (sum metav1.Condition, found bool) {
	from, same := worst, true
	if i := slices.IndexFunc(entries, func(s v1alpha1.ShardStatus) bool { return meta.IsStatusConditionFalse(s.Conditions, conditionType) }); i >= 0 {
		from = entries[i]
	}
	condition := meta.FindStatusCondition(from.Conditions, conditionType)
	if condition == nil {
		return sum, false
	}
	sum = metav1.Condition{Type: conditionType, Status: condition.Status, Reason: condition.Reason, Message: condition.Message}
	var versions []string
	for _, entry := range entries {
		other := meta.FindStatusCondition(entry.Conditions, conditionType)
		same = same && other != nil && other.Message == sum.Message
		if conditionType == pipeline.ConditionReady && sum.Status == metav1.ConditionTrue && !plugin.SameVersion(entry.Serving, from.Serving) {
			versions = append(versions, fmt.Sprintf("shard %s: %s", entry.Name, health.Of(entry.Conditions).Message))
		}
	}
	if !same || len(versions) > 0 {
		sum.Message = pipeline.Shorten(strings.Join(append([]string{"shard " + from.Name + ": " + sum.Message}, versions...), "; "), health.MaxMessage)
	}
	if len(versions) > 0 {
		sum.Status, sum.Reason = metav1.ConditionFalse, health.ReasonShardsDiffer
	}
	return sum, true
}
