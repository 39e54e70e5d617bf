package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// remoteChildren is a pass's children in other clusters. It is the pass's [hostcall.Fleet].
type remoteChildren struct {
	fleet *clusters.Fleet
	// home are the children in the parent's own cluster, which is homeCluster if that is one of the fleet.
	home        *childset.Set
	homeCluster string
	inventory   localInventory
	sets        map[string]*childset.Set

	// abandon ends the pass with nothing reported. unwatch is set once stopping would do that.
	stopping context.Context
	abandon  context.CancelFunc
	unwatch  func() bool
}

// leaveDrain has the pass end with the fleet, which disconnects as soon as the host is told to stop.
func (r *remoteChildren) leaveDrain() {
	if r.abandon == nil {
		return
	}
	if r.unwatch == nil {
		r.unwatch = context.AfterFunc(r.stopping, r.abandon)
	}
	if r.stopping.Err() != nil {
		r.abandon()
	}
}

func (r *remoteChildren) close() {
	if r.unwatch != nil {
		r.unwatch()
	}
}

func (r *remoteChildren) Reach(cluster string) (*childset.Set, error) {
	r.leaveDrain()
	there, err := r.fleet.Reach(r.home.Session(), cluster)
	if err != nil {
		return nil, err
	}
	set := r.sets[cluster]
	if set == nil {
		set = r.home.In(there, r.homeCluster, remoteInventory{local: r.inventory, cluster: cluster})
		if r.sets == nil {
			r.sets = map[string]*childset.Set{}
		}
		r.sets[cluster] = set
	}
	if set.Session().Cache() != there.Cache() { // what the pass has applied is known only to the first
		return nil, kube.Errorf(metav1.StatusReasonServiceUnavailable, "cluster %s was connected anew during the pass", cluster)
	}
	return set, nil
}

func (r *remoteChildren) Clusters(picks func(name string) bool) ([]abi.Cluster, error) {
	r.leaveDrain()
	return r.fleet.List(r.home.Session(), picks)
}

// withHome returns the children in every cluster that the pass has reached.
func (r *remoteChildren) withHome() []*childset.Set {
	return slices.AppendSeq([]*childset.Set{r.home}, maps.Values(r.sets))
}

// each works side by side on the clusters that may hold children. It returns those that are gone, and why others cannot
// be reached.
func (r *remoteChildren) each(work func(cluster string, set *childset.Set) error) (gone []string, unreachable []error, err error) {
	names := r.inventory.parent.words(annotationClusters)
	failures := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(16)
	for i, cluster := range names {
		set, err := r.Reach(cluster)
		switch {
		case apierrors.ReasonForError(err) == abi.ReasonNoSuchCluster:
			gone = append(gone, cluster)
		case err != nil:
			unreachable = append(unreachable, err)
		default:
			group.Go(func() error {
				if err := work(cluster, set); err != nil {
					failures[i] = fmt.Errorf("in cluster %s: %w", cluster, err)
				}
				return nil
			})
		}
	}
	_ = group.Wait()
	return gone, unreachable, errors.Join(failures...)
}

// prune leaves for later the clusters that the phases could not see as they now are.
func (r *remoteChildren) prune(ctx context.Context, circumstances func(childset.Child) children.Pass) (unreachable []error, _ error) {
	calls := r.inventory.parent.calls
	var mu sync.Mutex
	var empty []string
	gone, unreachable, err := r.each(func(cluster string, set *childset.Set) error {
		if calls.Blind || calls.Spared[cluster] || r.fleet.HasChanged(r.home.Session(), cluster) {
			return nil
		}
		err := set.Prune(ctx, circumstances)
		if err == nil && set.IsEmpty(ctx) {
			mu.Lock()
			defer mu.Unlock()
			empty = append(empty, cluster)
		}
		return err
	})
	done := append(gone, empty...)
	return unreachable, errors.Join(err, r.inventory.parent.editWords(ctx, annotationClusters, func(names []string) []string {
		return slices.DeleteFunc(names, func(cluster string) bool { return slices.Contains(done, cluster) })
	}))
}

// deleteAll returns what is left to wait for. The children of a cluster that is gone went with it.
func (r *remoteChildren) deleteAll(ctx context.Context) (remaining []string, _ error) {
	var mu sync.Mutex
	_, unreachable, err := r.each(func(cluster string, set *childset.Set) error {
		left, err := set.DeleteAll(ctx)
		mu.Lock()
		defer mu.Unlock()
		for _, child := range left {
			remaining = append(remaining, kube.InCluster(child.String(), cluster))
		}
		return err
	})
	slices.Sort(remaining)
	for _, why := range unreachable {
		remaining = append(remaining, fmt.Sprintf("those that cannot be reached (%v)", why))
	}
	return remaining, err
}

// orphan waits for no cluster: a child with no owner reference stays, marked or not.
func (r *remoteChildren) orphan(ctx context.Context) error {
	_, _, err := r.each(func(_ string, set *childset.Set) error { return set.Orphan(ctx) })
	return err
}
