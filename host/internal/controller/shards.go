package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// No shard is in charge of the others. Each writes its own entry in a Plugin's status, and with it the rest as a
// function of all entries, so whichever writes last writes the same.

const (
	// shardPoll is how often a shard that differs is checked for life, and shardGrace how long its Lease may be expired.
	shardPoll  = 5 * time.Second
	shardGrace = time.Minute
	// yieldTime is how long a shard lets another's version of a ProviderType's status stand.
	yieldTime = 30 * time.Second

	reasonShardsDiffer = "ShardsDiffer"
)

// Shard is the part of the objects that a host serves. The zero value is all of them.
type Shard struct {
	Name     string
	Selector labels.Selector
	// Lease is namespace/name, or empty.
	Lease string
}

func (s Shard) isSet() bool { return s.Name != "" }

func (s Shard) scope() kube.Scope {
	if !s.isSet() {
		return kube.Scope{}
	}
	return kube.Scope{Labels: s.Selector.String()}
}

func (s Shard) has(object *kube.Object) bool {
	return !s.isSet() || s.Selector.Matches(labels.Set(object.Labels))
}

// standing returns the shard's own entry and the others. A shard with none yet takes up where the rest stand.
func (s Shard) standing(status v1alpha1.PluginStatus) (own v1alpha1.ShardStatus, others []v1alpha1.ShardStatus) {
	own = v1alpha1.ShardStatus{Name: s.Name, Serving: status.Serving, LastGood: status.LastGood, RolledBack: status.RolledBack, UsedApprovals: status.UsedApprovals}
	if !s.isSet() {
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

// mayUpdateCRDs keeps a shard that lags from undoing what a newer version has installed.
func (s Shard) mayUpdateCRDs(status v1alpha1.PluginStatus, wanted *v1alpha1.Revision) bool {
	own, others := s.standing(status)
	return len(others) == 0 || digestOf(status.Wanted) == wanted.Digest || movesOn(own, others, wanted)
}

// movesOn reports whether a shard has just come to want another module, which is then taken for the newest. What one brings
// along when it joins the others may as well be old.
func movesOn(own v1alpha1.ShardStatus, others []v1alpha1.ShardStatus, wanted *v1alpha1.Revision) bool {
	return digestOf(wanted) != "" && digestOf(wanted) != digestOf(own.Wanted) && (len(own.Conditions) > 0 || len(others) == 0)
}

func digestOf(revision *v1alpha1.Revision) string {
	if revision == nil {
		return ""
	}
	return revision.Digest
}

var leases = kube.Resource{Group: coordinationv1.GroupName, Version: "v1", Kind: "Lease", Plural: "leases", Namespaced: true}

type liveness struct {
	at   time.Time
	gone bool
}

// isGone errs on the side of a shard being there. One that has not finished a trial is gone only with its Lease, or it
// would come back to a version that was promoted without it.
func (p *plugins) isGone(ctx context.Context, shard v1alpha1.ShardStatus) bool {
	namespace, name, hasLease := strings.Cut(shard.Lease, "/")
	if known, _ := p.liveness.Load(shard.Lease); !hasLease || known != nil && !known.(liveness).gone && time.Since(known.(liveness).at) < shardPoll {
		return false
	}
	object, err := p.client.Connection().As(kube.Host).Get(ctx, kube.Ref{Resource: leases, Key: types.NamespacedName{Namespace: namespace, Name: name}})
	gone := object == nil && err == nil
	var lease coordinationv1.Lease
	if object != nil && shard.Tried && object.Decode(&lease) == nil && lease.Spec.RenewTime != nil && lease.Spec.LeaseDurationSeconds != nil {
		gone = time.Since(lease.Spec.RenewTime.Time) > shardGrace+time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second
	}
	p.liveness.Store(shard.Lease, liveness{time.Now(), gone})
	return gone
}

func agree(a, b v1alpha1.ShardStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration && healthOf(a.Conditions) == healthOf(b.Conditions) && plugin.SameVersion(a.Serving, b.Serving)
}

// sumUp sets a Plugin's status from the entries of all that serve it.
func sumUp(status *v1alpha1.PluginStatus, entries []v1alpha1.ShardStatus) (newest string) {
	slices.SortFunc(entries, func(a, b v1alpha1.ShardStatus) int { return cmp.Compare(a.Name, b.Name) })
	rank := func(s v1alpha1.ShardStatus) int {
		return slices.Index([]bool{!healthOf(s.Conditions).ready, healthOf(s.Conditions).reason != reasonServing, true}, true)
	}
	worst := slices.MinFunc(entries, func(a, b v1alpha1.ShardStatus) int { return rank(a) - rank(b) })
	latest := slices.MaxFunc(entries, func(a, b v1alpha1.ShardStatus) int { return a.WantedSince.Compare(b.WantedSince.Time) })
	status.Wanted, status.Serving, status.LastGood, status.RolledBack = latest.Wanted, worst.Serving, worst.LastGood, worst.RolledBack
	status.UsedApprovals, status.AwaitingApproval = worst.UsedApprovals, nil
	for _, entry := range entries {
		status.AwaitingApproval = union(status.AwaitingApproval, entry.AwaitingApproval)
	}
	status.ObservedGeneration = slices.MinFunc(entries, func(a, b v1alpha1.ShardStatus) int { return cmp.Compare(a.ObservedGeneration, b.ObservedGeneration) }).ObservedGeneration

	for _, conditionType := range []string{pipeline.ConditionReady, conditionPulled} {
		if condition, found := sumUpCondition(entries, worst, conditionType); found {
			condition.ObservedGeneration = status.ObservedGeneration
			meta.SetStatusCondition(&status.Conditions, condition)
		} else {
			meta.RemoveStatusCondition(&status.Conditions, conditionType)
		}
	}
	return latest.Name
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
			versions = append(versions, fmt.Sprintf("shard %s: %s", entry.Name, healthOf(entry.Conditions).message))
		}
	}
	if !same || len(versions) > 0 {
		sum.Message = pipeline.Shorten(strings.Join(append([]string{"shard " + from.Name + ": " + sum.Message}, versions...), "; "), maxHealthMessage)
	}
	if len(versions) > 0 {
		sum.Status, sum.Reason = metav1.ConditionFalse, reasonShardsDiffer
	}
	return sum, true
}
