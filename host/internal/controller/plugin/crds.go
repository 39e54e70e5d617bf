package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/health"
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
	result  rollout.CRDs
	expires time.Time
}

// checkCRDs uses its last result while that is young, unless that was the all-clear and it is told to make sure.
func (c *Controller) checkCRDs(ctx context.Context, sess *session.Session, v *plugin.Version, makeSure bool) (rollout.CRDs, error) {
	install := c.installer(sess, v.Name)
	last := &c.stateOf(v.Name).crdCheck
	if install.AreSettled(ctx, v.CRDs) {
		*last = crdCheck{}
		return rollout.CRDs{Settled: true}, nil
	}
	if last.version == v && time.Now().Before(last.expires) && (!makeSure || len(last.result.Losses) > 0) {
		return last.result, nil
	}
	began := time.Now()
	result, err := install.Check(ctx, v.CRDs, v.Provides)
	if err == nil {
		*last = crdCheck{v, result, time.Now().Add(max(minCheckLife, checkLifeFactor*time.Since(began)))}
	}
	return result, err
}

// prepareCRDs gives the CRDs what a version needs before it serves.
func (c *Controller) prepareCRDs(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, last *plugin.Serving, wanted *plugin.Version) error {
	install := c.installer(sess, obj.Name)
	if err := c.prepareWebhooks(ctx, sess, obj, wanted); err != nil {
		return err
	}
	if last != nil && last.Previous != nil { // one that was deleted comes back with all that the last good version has
		if err := install.Create(ctx, last.Previous.CRDs); err != nil {
			return err
		}
	}
	if !c.options.Shard.MayUpdateCRDs(obj.Status, &wanted.Revision) {
		return install.Create(ctx, wanted.CRDs)
	}
	return install.Widen(ctx, wanted.CRDs)
}

// crdReport is what a Plugin's status says of its CRDs.
type crdReport struct {
	problem *health.Report
	// kept is what the CRDs of a last good version stay wide for.
	kept []string
	// remark goes at the end of the Ready message.
	remark string
	// migrations are those under way, and migrateAfter is when they go on.
	migrations   []v1alpha1.Migration
	migrateAfter time.Duration
}

// settleCRDs brings the CRDs as near to those of the serving version as is safe.
func (c *Controller) settleCRDs(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, progress catalog.Progress) (crdReport, error) {
	current := progress.Current
	install := c.installer(sess, obj.Name)
	if current == nil {
		return crdReport{}, nil
	}
	if err := c.settleConversion(ctx, install, obj, progress); err != nil {
		return crdReport{}, err
	}
	own, others := c.options.Shard.Standing(obj.Status)
	isWanted := plugin.SameVersion(progress.Wanted, &current.Revision) && progress.Refusal == nil
	switch {
	case isWanted:
	case progress.Decided && len(others) == 0:
		return crdReport{}, install.Widen(ctx, current.CRDs) // a version that was fallen back to gets back what it had
	default:
		return crdReport{}, install.Create(ctx, current.CRDs)
	}

	report := c.reportOthersCRDs(ctx, install, current)
	// The promotion must be on record first, or a restart could fall back to a version whose fields are gone.
	isPromoted := !progress.OnTrial && !slices.ContainsFunc(append(others, own), func(entry v1alpha1.ShardStatus) bool {
		return !plugin.SameVersion(entry.LastGood, &current.Revision) || !plugin.SameVersion(entry.Serving, &current.Revision)
	})
	if !isPromoted {
		return report, nil
	}
	check, err := c.checkCRDs(ctx, sess, current, true)
	if err != nil || check.Settled {
		return report, err
	}
	if len(check.Losses) > 0 && !progress.Approved {
		report.kept = check.Losses
		report.remark += fmt.Sprintf("; its CRDs keep more than it ships, since otherwise it would %s. To let it, %s",
			strings.Join(check.Losses, "; "), howToApprove(obj))
		return report, nil
	}
	err = install.Replace(ctx, current.CRDs)
	if kube.IsRefusal(err) {
		report.problem = new(health.NotReady(health.ReasonCRDNotUpdated, fmt.Sprintf("version %s serves, with its CRDs still widened: %v", current, err)))
		return report, nil
	}
	if err == nil && len(check.Losses) > 0 {
		message := fmt.Sprintf("as approved, version %s has gone on to %s", current, strings.Join(check.Losses, "; "))
		c.options.Log.Info("Narrowed CRDs at a loss", "plugin", obj.Name, "detail", message)
		c.options.Events.Normal(obj, "CRDNarrowed", message)
	}
	return report, err
}

// reportOthersCRDs tells of a change that is left out because another plugin installed the CRD, as after a rename.
func (c *Controller) reportOthersCRDs(ctx context.Context, install installer.Installer, v *plugin.Version) crdReport {
	name, owner := install.FindOthers(ctx, v.CRDs)
	if name == "" {
		return crdReport{}
	}
	const format = "its CRD %s differs from the installed one, which is left as it is since plugin %s installed it; to hand it over, run: %s"
	message := fmt.Sprintf(format, name, owner, install.HandOverCommand(name))
	other := c.options.Catalog.Serving(owner)
	if other != nil && (other.State == plugin.Running || other.State == plugin.Loading) || other == nil && c.options.Plugins.Get(owner) != nil {
		return crdReport{remark: "; " + message} // two plugins may well ship one CRD
	}
	return crdReport{problem: new(health.NotReady(health.ReasonCRDNotUpdated, "version "+v.String()+" serves, but "+message))}
}
