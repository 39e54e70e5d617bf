package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/source"
)

// report is the one place that writes a Plugin's status.
func (p *plugins) report(ctx context.Context, session *session.Session, obj *v1alpha1.Plugin, offer catalog.Offer, progress catalog.Progress, crds crdReport) (outcome, error) {
	var result outcome
	switch waitsFor := progress.Wait.Reason; {
	case waitsFor == rollout.WaitTime, waitsFor == rollout.WaitPasses:
		result.after = trialPoll
	case progress.OnTrial:
		result.after = longTrialPoll
	case len(crds.kept) > 0:
		result.after = keptFieldsPoll
	}
	problem, settled := p.types.problemOf(obj.Name, progress.Serving)
	if !progress.Decided || !settled {
		return result, nil // whatever is awaited wakes the plugin
	}

	if progress.State != plugin.Absent {
		p.mourned.Delete(obj.Name)
	} else if uid, _ := p.mourned.Load(obj.Name); uid == obj.UID && !p.options.Shard.isSet() {
		return result, nil
	} else if p.isLeftover(obj, progress) {
		_, err := session.Delete(ctx, p.records.ref(obj.Name), metav1.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion}, metav1.DeletePropagationBackground)
		return result, err
	}
	if progress.Current != nil {
		if waiting := crdHealth(ctx, session, progress.Current.CRDs); waiting != nil {
			if problem = waiting; waiting.reason == reasonEstablishing && result.after == 0 {
				result.after = establishDelay
			}
		}
	}
	now := pluginHealth(obj, offer, progress, cmp.Or(problem, crds.problem))
	now.message += crds.remark
	if len(offer.Ignored) > 0 {
		now.message += fmt.Sprintf("; ignoring %s, since %s goes by the same plugin name", strings.Join(offer.Ignored, ", "), offer.Name())
	}

	shard := p.options.Shard
	own, others := shard.standing(obj.Status)
	if movesOn(own, others, progress.Wanted) {
		own.WantedSince = metav1.NowMicro()
	}
	own.Lease, own.ObservedGeneration, own.Wanted, own.Tried = shard.Lease, obj.Generation, progress.Wanted, progress.Tried
	own.Serving, own.LastGood, own.RolledBack = progress.History.Serving, progress.History.LastGood, progress.History.RolledBack
	own.UsedApprovals, own.AwaitingApproval = progress.History.UsedApprovals, slices.Concat(progress.Wait.Losses, crds.kept)
	now.set(&own.Conditions, obj.Generation)
	setPulled(&own.Conditions, offer, obj.Generation)
	gone := map[string]bool{}
	for _, other := range others {
		if gone[other.Name] = p.isGone(ctx, other); !agree(own, other) || !other.Tried {
			result.after = cmp.Or(result.after, shardPoll)
		}
		if !shard.isSet() && !gone[other.Name] {
			p.log.Error(nil, "This host serves every object, though a shard is running; give it a selector too", "shard", other.Name)
			return outcome{after: shardPoll}, nil
		}
	}

	if len(others) > 0 {
		result.after = cmp.Or(result.after, shardGrace)
	}

	before := healthOf(obj.Status.Conditions)
	setStatus := func(edited *v1alpha1.Plugin) {
		status := &edited.Status
		_, entries := shard.standing(*status)
		entries = append(slices.DeleteFunc(entries, func(s v1alpha1.ShardStatus) bool { return gone[s.Name] }), own)
		if status.Shards = entries; !shard.isSet() {
			status.Shards, entries = nil, []v1alpha1.ShardStatus{own}
		}
		if newest := sumUp(status, entries); newest != shard.Name {
			return
		}
		if status.File, status.Requested = cmp.Or(offer.File.Name, status.File), nil; offer.Source != "" {
			status.File = ""
		}
		if offer.Artifact != nil {
			status.Requested = &offer.Artifact.Asked
		}
	}
	next := obj.DeepCopy()
	setStatus(next)
	obj, err := p.backUpHistory(ctx, session, obj, next.Status)
	if err != nil {
		return result, err
	}
	stored, err := p.records.edit(ctx, session, obj, "status", setStatus)
	if err != nil {
		return result, err
	}
	if progress.State == plugin.Absent {
		p.mourned.Store(obj.Name, obj.UID)
	}
	if now = healthOf(stored.Status.Conditions); now != before && now.reason != reasonEstablishing {
		p.events.send(stored.TypeMeta, stored, now.ready, now.reason, now.message)
		if now.ready {
			p.log.Info("Plugin is ready", "plugin", obj.Name, "reason", now.reason, "detail", now.message)
		} else {
			p.log.Error(errors.New(now.message), "Plugin is not ready", "plugin", obj.Name, "reason", now.reason)
		}
	}
	return result, nil
}

// isLeftover reports whether the object stands only for a file that never loaded and has now gone.
func (p *plugins) isLeftover(obj *v1alpha1.Plugin, progress catalog.Progress) bool {
	edited := obj.Annotations[annotationSpecFrom] == "" && !sameJSON(obj.Spec, v1alpha1.PluginSpec{})
	own, others := p.options.Shard.standing(obj.Status)
	elsewhere := slices.ContainsFunc(others, func(s v1alpha1.ShardStatus) bool { return healthOf(s.Conditions).reason != reasonAbsent })
	neverServed := progress.History.LastGood == nil && own.Serving == nil && healthOf(own.Conditions).reason != reasonAbsent
	return obj.Status.File != "" && neverServed && !edited && !elsewhere && len(p.types.recordedFor(obj.Name)) == 0
}

func pluginHealth(obj *v1alpha1.Plugin, offer catalog.Offer, progress catalog.Progress, problem *health) health {
	var serving string
	if progress.Current != nil {
		serving = "version " + progress.Current.String()
	}
	var awaited string // the reason, if the module is not at fault
	if _, ungranted := errors.AsType[*plugin.MissingGrants](progress.Refusal); ungranted {
		awaited = reasonGrantsMissing
	} else if progress.Refusal != nil && offer.PullErr != nil && offer.Digest == "" {
		awaited = source.ReasonOf(progress.Refusal)
	}
	refusal := fmt.Sprintf("%s does not load: %v", offer.Name(), progress.Refusal)
	if errors.Is(progress.Refusal, errSidecar) {
		refusal = progress.Refusal.Error()
	}
	switch {
	case progress.State == plugin.Absent:
		return health{reason: reasonAbsent, message: absentMessage(obj)}
	case awaited != "" && serving != "":
		return health{reason: awaited, message: refusal + "; " + serving + " serves meanwhile"}
	case awaited != "":
		return health{reason: awaited, message: refusal}
	case progress.Refusal != nil && serving != "" && progress.Wanted != nil && progress.Wanted.Digest == progress.Current.Revision.Digest:
		return health{reason: reasonRolledBack, message: serving + " keeps its earlier config and limits, because with the new ones " + refusal}
	case progress.Refusal != nil && serving != "":
		return health{reason: reasonRolledBack, message: "rolled back to " + serving + ", because " + refusal}
	case progress.Refusal != nil:
		return health{reason: reasonLoadFailed, message: refusal}
	case progress.History.RolledBack != nil && serving == "":
		const format = "version %s was rolled back, and the module of last good version %s is not at hand, so nothing serves; put that module back, or replace %s or its config. %s"
		rolledBack := progress.History.RolledBack
		message := fmt.Sprintf(format, plugin.NameRevision(rolledBack.Revision), nameRevision(progress.History.LastGood), offer.Name(), rolledBack.Cause)
		return health{reason: reasonRolledBack, message: message}
	case progress.History.RolledBack != nil:
		message := fmt.Sprintf("rolled back to %s, because version %s crashes on objects that the older one handles; pruning is held until you replace %s or its config. %s",
			serving, plugin.NameRevision(progress.History.RolledBack.Revision), offer.Name(), progress.History.RolledBack.Cause)
		return health{reason: reasonRolledBack, message: message}
	case problem != nil && progress.Wait.Reason == rollout.WaitServed:
		return health{reason: problem.reason, message: problem.message + "; until then it is on probation, with its pruning held"}
	case problem != nil && len(progress.Wait.Losses) == 0:
		return *problem
	case progress.Canary != nil:
		message := fmt.Sprintf("%s serves the objects that spec.rollout.selector picks, and version %s the rest; remove the selector to give it to all", serving, progress.Previous)
		return health{true, reasonCanary, message}
	case progress.OnTrial:
		return trialHealth(obj, progress)
	}
	return health{true, reasonServing, serving + " serves"}
}

func trialHealth(obj *v1alpha1.Plugin, progress catalog.Progress) health {
	serving, wait := "version "+progress.Current.String()+" serves", progress.Wait
	if wait.Reason == rollout.WaitApproval {
		message := fmt.Sprintf("%s, but %s. To let it, %s; to lose nothing, put the old version back", serving, wait.Message, howToApprove(obj))
		return health{reason: reasonApprovalNeeded, message: message}
	}
	message := serving + " on probation, with its pruning held: " + wait.Message
	switch wait.Reason {
	case rollout.WaitFallback:
		message += fmt.Sprintf("; put the module of version %s back", nameRevision(progress.History.LastGood))
		if len(wait.Losses) > 0 {
			message += ", or to go on with this one " + howToApprove(obj)
		}
		return health{reason: reasonProbation, message: message}
	case rollout.WaitPruning:
		message += "; to go on all the same, " + howToApprove(obj)
	}
	if progress.Previous == nil && progress.History.LastGood != nil {
		message += fmt.Sprintf("; it cannot be rolled back, since the module of version %s is not at hand", nameRevision(progress.History.LastGood))
	}
	return health{true, reasonProbation, message}
}

func howToApprove(obj *v1alpha1.Plugin) string { return "run: stagehost approve " + obj.Name }

func nameRevision(revision *v1alpha1.Revision) string {
	return plugin.NameRevision(*cmp.Or(revision, &v1alpha1.Revision{}))
}

const conditionPulled = "Pulled"

func setPulled(conditions *[]metav1.Condition, offer catalog.Offer, generation int64) {
	switch {
	case offer.Source == "":
		meta.RemoveStatusCondition(conditions, conditionPulled)
	case offer.PullErr != nil:
		health{false, source.ReasonOf(offer.PullErr), offer.PullErr.Error()}.setAs(conditionPulled, conditions, generation)
	default:
		health{true, conditionPulled, offer.Pin}.setAs(conditionPulled, conditions, generation)
	}
}

func absentMessage(obj *v1alpha1.Plugin) string {
	if obj.Status.File == "" {
		return "it has no spec.source, and no file in the plugin directory holds it"
	}
	return fmt.Sprintf("%s no longer holds this plugin or is gone from the plugin directory, so its phases do not run and its children are kept; "+
		"put the file back, or finish the removal with: kubectl delete plugin %s", obj.Status.File, obj.Name)
}
