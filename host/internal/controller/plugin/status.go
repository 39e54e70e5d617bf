package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/shard"
)

// report is the one place that writes a Plugin's status.
func (c *Controller) report(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, offer catalog.Offer, progress catalog.Progress, crds crdReport) (loop.Result, error) {
	result := loop.Result{RequeueAfter: pollFor(progress, crds)}
	problem, settled := c.options.Types.ProblemOf(obj.Name, progress.Serving)
	if !progress.Decided || !settled {
		return result, nil // whatever is awaited wakes the plugin
	}
	state := c.stateOf(obj.Name)
	if check := state.conversionCheck; check.err != nil && errors.Is(progress.Refusal, check.err) {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, max(time.Until(check.expires), time.Second))
	}
	switch {
	case progress.State != plugin.Absent:
		state.absenceReportedOn = ""
	case state.absenceReportedOn == obj.UID && !c.options.Shard.IsSet():
		return result, nil
	case c.isLeftover(obj, progress):
		preconditions := metav1.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion}
		_, err := sess.Delete(ctx, c.options.Plugins.Ref(obj.Name), preconditions, metav1.DeletePropagationBackground)
		return result, err
	}
	if progress.Current != nil {
		if waiting := installer.Problem(ctx, sess, obj.Name, progress.Current.CRDs); waiting != nil {
			problem = waiting
		}
	}
	if problem != nil && problem.Reason == health.ReasonEstablishing {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, installer.EstablishDelay)
	}
	ready := pluginHealth(obj, offer, progress, cmp.Or(problem, crds.problem))
	ready.Message += crds.remark + c.leftOutRemark(progress.Current)
	if len(offer.Ignored) > 0 {
		ready.Message += fmt.Sprintf("; ignoring %s, since %s goes by the same plugin name", strings.Join(offer.Ignored, ", "), offer.Name())
	}

	own, others := c.ownEntry(obj, offer, progress, ready)
	own.AwaitingApproval = slices.Concat(progress.Wait.Losses, crds.kept)
	gone := sets.New[string]()
	for _, other := range others {
		if c.leases.isGone(ctx, other) {
			gone.Insert(other.Name)
		} else if !c.options.Shard.IsSet() {
			c.options.Log.Error(nil, "This host serves every object, though a shard is running; give it a selector too", "shard", other.Name)
			return loop.Result{RequeueAfter: shardPoll}, nil
		}
		if !shard.Agree(own, other) || !other.Tried {
			result.RequeueAfter = cmp.Or(result.RequeueAfter, shardPoll)
		}
	}
	if len(others) > 0 {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, shardGrace)
	}

	err := c.storeStatus(ctx, sess, obj, func(edited *v1alpha1.Plugin) {
		setStatus(&edited.Status, c.options.Shard, own, gone, offer)
		dropRequestCrash(&edited.Status)
		if c.options.Shard.Registers(edited.Status) {
			edited.Status.Migrations = crds.migrations
		}
	})
	if err == nil && progress.State == plugin.Absent {
		state.absenceReportedOn = obj.UID
	}
	return result, err
}

func pollFor(progress catalog.Progress, crds crdReport) time.Duration {
	switch {
	case progress.Wait.Reason == rollout.WaitTime, progress.Wait.Reason == rollout.WaitPasses:
		return trialPoll
	case progress.OnTrial:
		return longTrialPoll
	case len(crds.kept) > 0:
		return keptFieldsPoll
	}
	return crds.migrateAfter
}

// ownEntry returns what this host has to say of a plugin, and what the other shards have said.
func (c *Controller) ownEntry(obj *v1alpha1.Plugin, offer catalog.Offer, progress catalog.Progress, ready health.Report) (own v1alpha1.ShardStatus, others []v1alpha1.ShardStatus) {
	own, others = c.options.Shard.Standing(obj.Status)
	if shard.MovesOn(own, others, progress.Wanted) {
		own.WantedSince = metav1.NowMicro()
	}
	own.Lease = c.options.Shard.Lease
	own.ObservedGeneration = obj.Generation
	own.Wanted = progress.Wanted
	own.Tried = progress.Tried
	own.Serving = progress.History.Serving
	own.LastGood = progress.History.LastGood
	own.RolledBack = progress.History.RolledBack
	own.UsedApprovals = progress.History.UsedApprovals
	ready.Set(&own.Conditions, obj.Generation)
	setPulled(&own.Conditions, offer, obj.Generation)
	return own, others
}

// setStatus puts a host's entry among those of the shards that are not gone, and sums them up.
func setStatus(status *v1alpha1.PluginStatus, host shard.Shard, own v1alpha1.ShardStatus, gone sets.Set[string], offer catalog.Offer) {
	entries := []v1alpha1.ShardStatus{own}
	if host.IsSet() {
		_, others := host.Standing(*status)
		entries = append(slices.DeleteFunc(others, func(s v1alpha1.ShardStatus) bool { return gone.Has(s.Name) }), own)
		status.Shards = entries
	} else {
		status.Shards = nil
	}
	newest := shard.SumUp(status, entries)
	if newest != host.Name {
		return
	}
	status.File = cmp.Or(offer.File.Name, status.File)
	if offer.Source != "" {
		status.File = ""
	}
	status.Requested = nil
	if offer.Artifact != nil {
		status.Requested = &offer.Artifact.Asked
	}
}

// storeStatus backs the status up, writes it, and tells of a change of the Ready condition.
func (c *Controller) storeStatus(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, change func(*v1alpha1.Plugin)) error {
	before := health.Of(obj.Status.Conditions)
	next := obj.DeepCopy()
	change(next)
	obj, err := c.backUpHistory(ctx, sess, obj, next.Status)
	if err != nil {
		return err
	}
	obj, err = c.options.Plugins.Edit(ctx, sess, obj, "status", change)
	if err != nil {
		return err
	}
	now := health.Of(obj.Status.Conditions)
	switch {
	case now == before || now.Reason == health.ReasonEstablishing:
	case now.IsReady:
		c.options.Events.Normal(obj, now.Reason, now.Message)
		c.options.Log.Info("Plugin is ready", "plugin", obj.Name, "reason", now.Reason, "detail", now.Message)
	default:
		c.options.Events.Warning(obj, now.Reason, now.Message)
		c.options.Log.Error(errors.New(now.Message), "Plugin is not ready", "plugin", obj.Name, "reason", now.Reason)
	}
	return nil
}

// isLeftover reports whether the object stands only for a file that never loaded and has now gone.
func (c *Controller) isLeftover(obj *v1alpha1.Plugin, progress catalog.Progress) bool {
	edited := obj.Annotations[annotationSpecFrom] == "" && !typed.SameJSON(obj.Spec, v1alpha1.PluginSpec{})
	own, others := c.options.Shard.Standing(obj.Status)
	elsewhere := slices.ContainsFunc(others, func(s v1alpha1.ShardStatus) bool { return health.Of(s.Conditions).Reason != health.ReasonAbsent })
	neverServed := progress.History.LastGood == nil && own.Serving == nil && health.Of(own.Conditions).Reason != health.ReasonAbsent
	return obj.Status.File != "" && neverServed && !edited && !elsewhere && !c.options.Types.IsOnRecord(obj.Name)
}
