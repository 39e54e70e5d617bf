package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

func (c *Controller) installer(sess *session.Session, name string) installer.Installer {
	return installer.ForPlugin(sess, name).ConvertingAt(c.options.Registrar.Conversion(name))
}

// awaitsProbe reports whether it is too early to tell if a module can serve. One that has served goes on meanwhile, unless its
// objects may need converting at a new address.
func (c *Controller) awaitsProbe(obj *v1alpha1.Plugin, offer catalog.Offer) bool {
	if offer.Artifact == nil || !offer.Artifact.NeedsWebhooks() || c.options.Registrar.Reach().IsKnown {
		return false
	}
	return obj.Status.Serving == nil || obj.Status.Serving.Digest != offer.Digest || convertsAny(offer.Artifact.CRDs)
}

func convertsAny(crds []crd.Shipped) bool {
	return slices.ContainsFunc(crds, func(shipped crd.Shipped) bool { return shipped.Converts })
}

// prepareWebhooks refuses a version that the API server could not call, or whose conversion would lose data.
func (c *Controller) prepareWebhooks(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, wanted *plugin.Version) error {
	if wanted.NeedsWebhooks() {
		if err := c.options.Registrar.Reach().Err; err != nil {
			return clusterLack{health.ReasonWebhookUnreachable, kube.Errorf(metav1.StatusReasonBadRequest, "it has phases for the API server, and %v", err)}
		}
	}
	install := c.installer(sess, obj.Name)
	if c.options.Shard.Registers(obj.Status) { // before anything reads the objects
		if err := install.Repoint(ctx, wanted.CRDs, false); err != nil {
			return err
		}
	}
	own, _ := c.options.Shard.Standing(obj.Status)
	last := &c.stateOf(obj.Name).conversionCheck
	switch {
	case plugin.SameVersion(own.Serving, &wanted.Revision):
		return nil
	case last.version == wanted.Key && (last.err == nil || time.Now().Before(last.expires)):
		return last.err
	}
	began := time.Now()
	var serving installer.Converter
	if now := c.options.Catalog.Serving(obj.Name); now != nil && now.Current != nil {
		serving = c.converterOf(ctx, cmp.Or(now.Previous, now.Current))
	}
	err := install.CheckConversion(ctx, wanted.CRDs, wanted.Provides, c.converterOf(ctx, wanted), serving)
	if !kube.IsTransient(err) {
		*last = conversionCheck{wanted.Key, err, time.Now().Add(max(minCheckLife, checkLifeFactor*time.Since(began)))}
	}
	return err
}

// conversionCheck is how a version's conversion fared on the stored objects. A refusal expires, since those may change.
type conversionCheck struct {
	version rollout.Version
	err     error
	expires time.Time
}

func (c *Controller) converterOf(ctx context.Context, v *plugin.Version) installer.Converter {
	plans := map[string]*plan.Plan{}
	return func(shipped crd.Shipped, object []byte, apiVersion string) ([]byte, error) {
		if v.Converter(shipped.GroupKind) == nil {
			return nil, fmt.Errorf("version %s does not convert %s", v, shipped.Kind)
		}
		if plans[shipped.Name] == nil {
			plans[shipped.Name] = plan.Converting(shipped.GroupKind, &plugin.Serving{State: plugin.Running, Current: v})
			others := c.options.Catalog.All()
			delete(others, v.Name)
			plans[shipped.Name].AddExtensions(others, nil, nil)
		}
		return c.options.Reviewer.Convert(ctx, shipped.Name, plans[shipped.Name], object, apiVersion)
	}
}

// settleConversion keeps the CRDs pointed at the host, and takes out the versions that a rollback has left unconverted.
func (c *Controller) settleConversion(ctx context.Context, install installer.Installer, obj *v1alpha1.Plugin, progress catalog.Progress) error {
	crds := progress.Current.CRDs
	if progress.Previous != nil {
		crds = slices.Concat(crds, progress.Previous.CRDs)
	}
	if convertsAny(crds) && c.options.Shard.Registers(obj.Status) {
		c.options.Registrar.Reach() // a last good version may serve though no offer has had the host probe
		if err := install.Repoint(ctx, crds, true); err != nil {
			return err
		}
	}
	_, others := c.options.Shard.Standing(obj.Status)
	isAlone := len(others) == 0 || progress.History.RolledBack != nil // else another shard may be ahead
	lacksLastGood := progress.OnTrial && progress.Previous == nil
	if !progress.Decided || !isAlone || lacksLastGood {
		return nil
	}
	for _, shipped := range progress.Current.CRDs {
		if err := install.Retreat(ctx, shipped.Name, crds); err != nil {
			return err
		}
	}
	return nil
}

// migrate takes a step with each CRD whose objects need rewriting.
func (c *Controller) migrate(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, progress catalog.Progress) (running []v1alpha1.Migration, again time.Duration) {
	install := c.installer(sess, obj.Name)
	migrations := c.stateOf(obj.Name).migrations
	if progress.Current == nil || !c.options.Shard.Registers(obj.Status) {
		clear(migrations)
		return nil, 0
	}
	isPromoted := !progress.OnTrial && install.AreSettled(ctx, progress.Current.CRDs)
	for _, shipped := range progress.Current.CRDs {
		m := cmp.Or(migrations[shipped.Name], &installer.Migration{})
		migrations[shipped.Name] = m
		if after := install.Migrate(ctx, shipped.Name, isPromoted, m); after > 0 {
			running = append(running, m.Status)
			again = min(cmp.Or(again, after), after)
		}
	}
	return running, again
}

// requestCrashOf returns what a replica has reported of the version on trial.
func requestCrashOf(obj *v1alpha1.Plugin, serving *plugin.Serving) string {
	crash := obj.Status.RequestCrash
	if crash == nil || serving == nil || serving.Current == nil || !plugin.SameVersion(&crash.Revision, &serving.Current.Revision) {
		return ""
	}
	return crash.Cause
}

// dropRequestCrash forgets a crash once no host has its version on trial.
func dropRequestCrash(status *v1alpha1.PluginStatus) {
	if status.RequestCrash == nil {
		return
	}
	entries := append([]v1alpha1.ShardStatus{{Serving: status.Serving, LastGood: status.LastGood}}, status.Shards...)
	if !slices.ContainsFunc(entries, func(s v1alpha1.ShardStatus) bool {
		return plugin.SameVersion(s.Serving, &status.RequestCrash.Revision) && !plugin.SameVersion(s.Serving, s.LastGood)
	}) {
		status.RequestCrash = nil
	}
}

// leftOutRemark goes at the end of the Ready message.
func (c *Controller) leftOutRemark(v *plugin.Version) (remark string) {
	if v == nil {
		return ""
	}
	if accepted := v.AcceptedFindings(); accepted != "" {
		remark = "; " + accepted
	}
	if len(v.Reviews) == 0 {
		return remark
	}
	for _, clause := range v.LeftOut(c.options.Registrar.Reach().Err) {
		remark += "; " + clause
	}
	return remark
}
