package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// abroad is a pass's children in one other cluster.
type abroad struct {
	*pass
	cluster string
	session *session.Session
	family  *childset.Set
}

// needsFleet takes the pass out of the drain, since the fleet disconnects as soon as the host is told to stop.
func (p *pass) needsFleet() {
	if p.abandon != nil && p.unwatchStop == nil {
		p.unwatchStop = context.AfterFunc(p.stopping, p.abandon)
	}
	if p.abandon != nil && p.stopping.Err() != nil {
		p.abandon()
	}
}

func (p *pass) reach(cluster string) (*abroad, error) {
	p.needsFleet()
	session, err := p.options.Fleet.Reach(p.session, cluster)
	if err != nil {
		return nil, err
	}
	if a := p.abroad[cluster]; a != nil && a.session.Cache() != session.Cache() { // what it has applied is known only to the first
		return nil, kube.Errorf(metav1.StatusReasonServiceUnavailable, "cluster %s was connected anew during the pass", cluster)
	} else if a == nil {
		a = &abroad{pass: p, cluster: cluster, session: session}
		a.family, p.abroad[cluster] = p.family.In(session, p.cluster, a), a
	}
	return p.abroad[cluster], nil
}

// Reach is part of [hostcall.Fleet].
func (p *pass) Reach(cluster string) (*childset.Set, error) {
	a, err := p.reach(cluster)
	if err != nil {
		return nil, err
	}
	return a.family, nil
}

// Clusters is part of [hostcall.Fleet].
func (p *pass) Clusters(picks func(name string) bool) ([]abi.Cluster, error) {
	p.needsFleet()
	return p.options.Fleet.List(p.session, picks)
}

// eachAbroad works side by side on the clusters that may hold children. It returns those that are gone, and why
// others cannot be reached.
func (p *pass) eachAbroad(work func(*abroad) error) (gone []string, unreachable []error, err error) {
	clusters := wordsOf(p.object(), annotationClusters)
	failures := make([]error, len(clusters))
	var group errgroup.Group
	group.SetLimit(16)
	for i, cluster := range clusters {
		switch a, err := p.reach(cluster); {
		case apierrors.ReasonForError(err) == abi.ReasonNoSuchCluster:
			gone = append(gone, cluster)
		case err != nil:
			unreachable = append(unreachable, err)
		default:
			group.Go(func() error {
				if err := work(a); err != nil {
					failures[i] = fmt.Errorf("in cluster %s: %w", cluster, err)
				}
				return nil
			})
		}
	}
	_ = group.Wait()
	return gone, unreachable, errors.Join(failures...)
}

// pruneAbroad leaves for later the clusters that the phases could not see as they now are.
func (p *pass) pruneAbroad(ctx context.Context, circumstances func(childset.Child) children.Pass) error {
	var mu sync.Mutex
	var empty []string
	gone, unreachable, err := p.eachAbroad(func(a *abroad) error {
		if p.calls.Blind || p.calls.Spared[a.cluster] || p.options.Fleet.HasChanged(p.session, a.cluster) {
			return nil
		}
		err := a.family.Prune(ctx, func(child childset.Child) children.Pass {
			mu.Lock()
			defer mu.Unlock()
			return circumstances(child)
		})
		if err == nil && a.family.IsEmpty(ctx) {
			mu.Lock()
			defer mu.Unlock()
			empty = append(empty, a.cluster)
		}
		return err
	})
	if len(unreachable) > 0 {
		p.unseen = unreachable[0].Error()
	}
	done := append(gone, empty...)
	return errors.Join(err, p.editWords(ctx, annotationClusters, func(clusters []string) []string {
		return slices.DeleteFunc(clusters, func(cluster string) bool { return slices.Contains(done, cluster) })
	}))
}

// deleteAbroad returns what is left to wait for. The children of a cluster that is gone went with it.
func (p *pass) deleteAbroad(ctx context.Context) (remaining []string, _ error) {
	var mu sync.Mutex
	_, unreachable, err := p.eachAbroad(func(a *abroad) error {
		left, err := a.family.DeleteAll(ctx)
		mu.Lock()
		defer mu.Unlock()
		for _, child := range left {
			remaining = append(remaining, kube.InCluster(child.String(), a.cluster))
		}
		return err
	})
	slices.Sort(remaining)
	for _, why := range unreachable {
		remaining = append(remaining, fmt.Sprintf("those that cannot be reached (%v)", why))
	}
	return remaining, err
}

// releaseAbroad waits for no cluster: a child with no owner reference stays, marked or not.
func (p *pass) releaseAbroad(ctx context.Context) {
	if _, _, err := p.eachAbroad(func(a *abroad) error { return a.family.Orphan(ctx) }); err != nil {
		p.log.Error(err, "Some orphaned children keep their marks", "object", p.key)
	}
}
