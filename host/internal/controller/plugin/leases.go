package plugin

import (
	"context"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
)

// shardPoll is how often a shard that differs is checked for life, and shardGrace how long its Lease may be expired.
const (
	shardPoll  = 5 * time.Second
	shardGrace = time.Minute
)

var leases = kube.Resource{Group: coordinationv1.GroupName, Version: "v1", Kind: "Lease", Plural: "leases", Namespaced: true}

// leaseChecker tells whether other shards are still there.
type leaseChecker struct {
	client kube.Client
	// seenAlive holds when that last was, by Lease.
	seenAlive sync.Map
}

// isGone errs on the side of a shard being there. One that has not finished a trial is gone only with its Lease, or it
// would come back to a version that was promoted without it.
func (l *leaseChecker) isGone(ctx context.Context, other v1alpha1.ShardStatus) bool {
	namespace, name, hasLease := strings.Cut(other.Lease, "/")
	seen, wasSeen := l.seenAlive.Load(other.Lease)
	if !hasLease || wasSeen && time.Since(seen.(time.Time)) < shardPoll {
		return false
	}
	ref := kube.Ref{Resource: leases, Key: types.NamespacedName{Namespace: namespace, Name: name}}
	lease, err := typed.Decode[coordinationv1.Lease](l.client.Get(ctx, ref))
	if err == nil && (lease == nil || other.Tried && isLongExpired(lease.Spec)) {
		return true
	}
	l.seenAlive.Store(other.Lease, time.Now())
	return false
}

func isLongExpired(lease coordinationv1.LeaseSpec) bool {
	if lease.RenewTime == nil || lease.LeaseDurationSeconds == nil {
		return false
	}
	return time.Since(lease.RenewTime.Time) > shardGrace+time.Duration(*lease.LeaseDurationSeconds)*time.Second
}
