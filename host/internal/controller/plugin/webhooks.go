package plugin

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// unreachable is a version that cannot serve since the API server cannot call the host.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (c *Controller) installer(sess *session.Session, name string) installer.Installer {
	return installer.ForPlugin(sess, name).ConvertingAt(c.options.Registrar.Conversion(name))
}

// awaitsProbe reports whether it is too early to tell if a module's phases can be called.
func (c *Controller) awaitsProbe(offer catalog.Offer) bool {
	return offer.Artifact != nil && len(offer.Artifact.Reviews) > 0 && !c.options.Registrar.Reach().IsKnown
}

// prepareWebhooks refuses a version that the API server could not call, or whose conversion would lose data.
func (c *Controller) prepareWebhooks(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, wanted *plugin.Version) error {
	if wanted.NeedsWebhooks() {
		if err := c.options.Registrar.Reach().Err; err != nil {
			return unreachable{kube.Errorf(metav1.StatusReasonBadRequest, "it has phases for the API server, and %v", err)}
		}
	}
	install := c.installer(sess, obj.Name)
	if c.options.Shard.Registers(obj.Status) { // before anything reads the objects
		if err := install.Repoint(ctx, wanted.CRDs); err != nil {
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
	err := install.CheckConversion(ctx, wanted.CRDs, wanted.Provides, c.converterOf(ctx, wanted))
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
	if slices.ContainsFunc(crds, func(shipped crd.Shipped) bool { return shipped.Converts }) && c.options.Shard.Registers(obj.Status) {
		c.options.Registrar.Reach() // a last good version may serve though no offer has had the host probe
		if err := install.Repoint(ctx, crds); err != nil {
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

// migrate rewrites some of the objects that are stored in an old version, once the CRDs are those of a promoted version.
func (c *Controller) migrate(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, progress catalog.Progress) (running []v1alpha1.Migration, again time.Duration) {
	install := c.installer(sess, obj.Name)
	migrations := c.stateOf(obj.Name).migrations
	if progress.Current == nil || progress.OnTrial || !c.options.Shard.Registers(obj.Status) || !install.AreSettled(ctx, progress.Current.CRDs) {
		clear(migrations)
		return nil, 0
	}
	for _, shipped := range progress.Current.CRDs {
		m := cmp.Or(migrations[shipped.Name], &installer.Migration{})
		migrations[shipped.Name] = m
		if after := install.Migrate(ctx, shipped.Name, m); after > 0 {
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
	if v == nil || len(v.Reviews) == 0 {
		return ""
	}
	for _, clause := range v.LeftOut(c.options.Registrar.Reach().Err) {
		remark += "; " + clause
	}
	return remark
}
