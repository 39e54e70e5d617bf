package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const (
	// A check reads every object, so its result stands for minCheckLife, or for checkLifeFactor times what it took.
	minCheckLife    = 5 * time.Second
	checkLifeFactor = 50
	// keptFieldsPoll is how often the objects are looked at for which a last good version's CRD stays wide.
	keptFieldsPoll = 5 * time.Minute
)

// crdCheck is what narrowing a version's CRDs would lose.
type crdCheck struct {
	version *plugin.Version
	rollout.CRDs
	expires time.Time
}

// checkCRDs uses its last result while that is young, unless that was the all-clear and it is told to make sure.
func (p *plugins) checkCRDs(ctx context.Context, session *session.Session, v *plugin.Version, makeSure bool) (rollout.CRDs, error) {
	install := installerFor(session, v.Name)
	if install.areSettled(ctx, v.CRDs) {
		p.crdChecks.Delete(v.Name)
		return rollout.CRDs{Settled: true}, nil
	}
	stored, _ := p.crdChecks.Load(v.Name)
	if last, _ := stored.(crdCheck); last.version == v && time.Now().Before(last.expires) && (!makeSure || len(last.Losses) > 0) {
		return last.CRDs, nil
	}
	began := time.Now()
	result, err := install.check(ctx, v.CRDs, v.Provides)
	if err == nil {
		p.crdChecks.Store(v.Name, crdCheck{v, result, time.Now().Add(max(minCheckLife, checkLifeFactor*time.Since(began)))})
	}
	return result, err
}

// prepareCRDs gives the CRDs what a version needs before it serves.
func (p *plugins) prepareCRDs(ctx context.Context, session *session.Session, obj *v1alpha1.Plugin, last *plugin.Serving, wanted *plugin.Version) error {
	install := installerFor(session, obj.Name)
	if last != nil && last.Previous != nil { // one that was deleted comes back with all that the last good version has
		if err := install.create(ctx, last.Previous.CRDs); err != nil {
			return err
		}
	}
	if !p.options.Shard.mayUpdateCRDs(obj.Status, &wanted.Revision) {
		return install.create(ctx, wanted.CRDs)
	}
	return install.widen(ctx, wanted.CRDs)
}

// crdReport is what a Plugin's status says of its CRDs.
type crdReport struct {
	problem *health
	// kept is what the CRDs of a last good version stay wide for.
	kept []string
	// remark goes at the end of the Ready message.
	remark string
}

// settleCRDs brings the CRDs as near to those of the serving version as is safe.
func (p *plugins) settleCRDs(ctx context.Context, session *session.Session, obj *v1alpha1.Plugin, progress catalog.Progress) (crdReport, error) {
	current, install := progress.Current, installerFor(session, obj.Name)
	if current == nil {
		return crdReport{}, nil
	}
	own, others := p.options.Shard.standing(obj.Status)
	switch isWanted := plugin.SameVersion(progress.Wanted, &current.Revision) && progress.Refusal == nil; {
	case isWanted:
	case progress.Decided && len(others) == 0:
		return crdReport{}, install.widen(ctx, current.CRDs) // a version that was fallen back to gets back what it had
	default:
		return crdReport{}, install.create(ctx, current.CRDs)
	}

	report := p.reportOthersCRDs(ctx, install, current)
	// The promotion must be on record first, or a restart could fall back to a version whose fields are gone.
	isPromoted := !progress.OnTrial && !slices.ContainsFunc(append(others, own), func(shard v1alpha1.ShardStatus) bool {
		return !plugin.SameVersion(shard.LastGood, &current.Revision) || !plugin.SameVersion(shard.Serving, &current.Revision)
	})
	if !isPromoted {
		return report, nil
	}
	check, err := p.checkCRDs(ctx, session, current, true)
	if err != nil || check.Settled {
		return report, err
	}
	if len(check.Losses) > 0 && !progress.Approved {
		report.kept = check.Losses
		report.remark += fmt.Sprintf("; its CRDs keep more than it ships, since otherwise it would %s. To let it, %s",
			strings.Join(check.Losses, "; "), howToApprove(obj))
		return report, nil
	}
	err = install.replace(ctx, current.CRDs)
	if kube.IsRefusal(err) {
		report.problem = &health{reason: reasonCRDNotUpdated, message: fmt.Sprintf("version %s serves, with its CRDs still widened: %v", current, err)}
		return report, nil
	}
	if err == nil && len(check.Losses) > 0 {
		message := fmt.Sprintf("as approved, version %s has gone on to %s", current, strings.Join(check.Losses, "; "))
		p.log.Info("Narrowed CRDs at a loss", "plugin", obj.Name, "detail", message)
		p.events.send(obj.TypeMeta, obj, true, "CRDNarrowed", message)
	}
	return report, err
}

// reportOthersCRDs tells of a change that is left out because another plugin installed the CRD, as after a rename.
func (p *plugins) reportOthersCRDs(ctx context.Context, install crdInstaller, v *plugin.Version) crdReport {
	name, owner := install.findOthers(ctx, v.CRDs)
	if name == "" {
		return crdReport{}
	}
	const format = "its CRD %s differs from the installed one, which is left as it is since plugin %s installed it; " +
		"to hand it over, run: kubectl annotate crd %[1]s --overwrite %[3]s=%[4]s"
	message := fmt.Sprintf(format, name, owner, annotationInstalledBy, install.name)
	other := p.catalog.Serving(owner)
	if other != nil && (other.State == plugin.Running || other.State == plugin.Loading) || other == nil && p.records.get(owner) != nil {
		return crdReport{remark: "; " + message} // two plugins may well ship one CRD
	}
	return crdReport{problem: &health{reason: reasonCRDNotUpdated, message: "version " + v.String() + " serves, but " + message}}
}
