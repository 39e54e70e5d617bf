package plugin

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/source"
)

func pluginHealth(obj *v1alpha1.Plugin, offer catalog.Offer, progress catalog.Progress, problem *health.Report) health.Report {
	var serving string
	if progress.Current != nil {
		serving = "version " + progress.Current.String()
	}
	var awaited string // the reason, if the module is not at fault
	if _, ungranted := errors.AsType[*plugin.MissingGrants](progress.Refusal); ungranted {
		awaited = health.ReasonGrantsMissing
	} else if lack, isLack := errors.AsType[clusterLack](progress.Refusal); isLack {
		awaited = lack.reason
	} else if progress.Refusal != nil && offer.PullErr != nil && offer.Digest == "" {
		awaited = source.ReasonOf(progress.Refusal)
	}
	refusal := fmt.Sprintf("%s does not load: %v", offer.Name(), progress.Refusal)
	if errors.Is(progress.Refusal, errSidecar) {
		refusal = progress.Refusal.Error()
	}
	switch {
	case progress.State == plugin.Absent:
		return health.NotReady(health.ReasonAbsent, absentMessage(obj))
	case awaited == health.ReasonWebhookUnreachable && serving != "" && progress.Current.NeedsWebhooks():
		const format = "%s reconciles, but writes that need its webhooks fail: %v. Until then, docs/admission.md has a way out"
		return health.NotReady(awaited, fmt.Sprintf(format, serving, progress.Refusal))
	case awaited != "" && serving != "":
		return health.NotReady(awaited, refusal+"; "+serving+" serves meanwhile")
	case awaited != "":
		return health.NotReady(awaited, refusal)
	case progress.Refusal != nil && serving != "" && progress.Wanted != nil && progress.Wanted.Digest == progress.Current.Revision.Digest:
		return health.NotReady(health.ReasonRolledBack, serving+" keeps its earlier config and limits, because with the new ones "+refusal)
	case progress.Refusal != nil && serving != "":
		return health.NotReady(health.ReasonRolledBack, "rolled back to "+serving+", because "+refusal)
	case progress.Refusal != nil:
		return health.NotReady(health.ReasonLoadFailed, refusal)
	case progress.History.RolledBack != nil && serving == "":
		const format = "version %s was rolled back, and the module of last good version %s is not at hand, so nothing serves; put that module back, or replace %s or its config. %s"
		rolledBack := progress.History.RolledBack
		message := fmt.Sprintf(format, plugin.NameRevision(rolledBack.Revision), nameRevision(progress.History.LastGood), offer.Name(), rolledBack.Cause)
		return health.NotReady(health.ReasonRolledBack, message)
	case progress.History.RolledBack != nil:
		message := fmt.Sprintf("rolled back to %s, because version %s crashes on objects that the older one handles; pruning is held until you replace %s or its config. %s",
			serving, plugin.NameRevision(progress.History.RolledBack.Revision), offer.Name(), progress.History.RolledBack.Cause)
		return health.NotReady(health.ReasonRolledBack, message)
	case problem != nil && progress.Wait.Reason == rollout.WaitServed:
		return health.NotReady(problem.Reason, problem.Message+"; until then it is on probation, with its pruning held")
	case problem != nil && len(progress.Wait.Losses) == 0:
		return *problem
	case progress.Canary != nil:
		message := fmt.Sprintf("%s serves the objects that spec.rollout.selector picks, and version %s the rest; remove the selector to give it to all", serving, progress.Previous)
		return health.Ready(health.ReasonCanary, message)
	case progress.OnTrial:
		return trialHealth(obj, progress)
	}
	return health.Ready(health.ReasonServing, serving+" serves")
}

func trialHealth(obj *v1alpha1.Plugin, progress catalog.Progress) health.Report {
	serving, wait := "version "+progress.Current.String()+" serves", progress.Wait
	if wait.Reason == rollout.WaitApproval {
		message := fmt.Sprintf("%s, but %s. To let it, %s; to refuse, put the old version back", serving, wait.Message, howToApprove(obj))
		return health.NotReady(health.ReasonApprovalNeeded, message)
	}
	message := serving + " on probation, with its pruning held: " + wait.Message
	switch wait.Reason {
	case rollout.WaitFallback:
		message += fmt.Sprintf("; put the module of version %s back", nameRevision(progress.History.LastGood))
		if len(wait.Losses) > 0 {
			message += ", or to go on with this one " + howToApprove(obj)
		}
		return health.NotReady(health.ReasonProbation, message)
	case rollout.WaitCrashes:
		if progress.History.LastGood == nil {
			return health.NotReady(health.ReasonProbation, message)
		}
	case rollout.WaitPruning:
		message += "; to go on all the same, " + howToApprove(obj)
	}
	if progress.Previous == nil && progress.History.LastGood != nil {
		message += fmt.Sprintf("; it cannot be rolled back, since the module of version %s is not at hand", nameRevision(progress.History.LastGood))
	}
	return health.Ready(health.ReasonProbation, message)
}

func howToApprove(obj *v1alpha1.Plugin) string { return "run: stagehost approve " + obj.Name }

func nameRevision(revision *v1alpha1.Revision) string {
	return plugin.NameRevision(*cmp.Or(revision, &v1alpha1.Revision{}))
}

func setPulled(conditions *[]metav1.Condition, offer catalog.Offer, generation int64) {
	switch {
	case offer.Source == "":
		meta.RemoveStatusCondition(conditions, health.ConditionPulled)
	case offer.PullErr != nil:
		health.NotReady(source.ReasonOf(offer.PullErr), offer.PullErr.Error()).SetAs(health.ConditionPulled, conditions, generation)
	default:
		health.Ready(health.ConditionPulled, offer.Pin).SetAs(health.ConditionPulled, conditions, generation)
	}
}

func absentMessage(obj *v1alpha1.Plugin) string {
	if obj.Status.File == "" {
		return "it has no spec.source, and no file in the plugin directory holds it"
	}
	return fmt.Sprintf("%s no longer holds this plugin or is gone from the plugin directory, so its phases do not run and its children are kept; "+
		"put the file back, or finish the removal with: kubectl delete plugin %s", obj.Status.File, obj.Name)
}

// clusterLack refuses a version for something that the cluster does not have, such as a kind, or a way to call the host.
type clusterLack struct {
	// reason is that of the Plugin's Ready condition.
	reason string
	error
}

func (l clusterLack) Unwrap() error { return l.error }
