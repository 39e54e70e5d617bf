// Package plugin is the controller of Plugin objects: files and sources go in, and status comes out. It installs each
// plugin's CRDs, and has the catalog take the steps of its rollout. It calls packages catalog, installer and typed, and
// the controller of provider types through [Types].
//
// Its lock comes after that of the Plugins' watch, and is never held during a call.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/review"
	"github.com/stagehost/stagehost/host/internal/rollout"
	"github.com/stagehost/stagehost/host/internal/shard"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

// A trial is looked at every trialPoll, or every longTrialPoll while it waits for what may take long.
const (
	trialPoll     = 200 * time.Millisecond
	longTrialPoll = time.Second
)

// Types is what the controller of provider types knows of a plugin.
type Types interface {
	// PluginChanged is given nil for a plugin that has been removed.
	PluginChanged(name string, after *plugin.Serving)
	EvidenceOn(name string, serving *plugin.Serving) rollout.Evidence
	ProblemOf(name string, serving *plugin.Serving) (problem *health.Report, settled bool)
	IsOnRecord(name string) bool
	WasRestricted(name string) bool
}

// Options configure a [Controller].
type Options struct {
	Cache     *cache.Cache
	Plugins   *typed.Plugins
	Catalog   *catalog.Catalog
	Types     Types
	Registrar *registrar.Registrar
	// Reviewer tries out conversions.
	Reviewer review.Reviewer
	Shard    shard.Shard
	Events   *events.Recorder
	Log      logr.Logger
}

// Controller keeps a Plugin object for each file, and has the catalog serve what the two ask for.
type Controller struct {
	options Options
	loop    *loop.Loop[string]
	leases  *leaseChecker

	mu     sync.Mutex
	states map[string]*pluginState
	// deleted holds each Plugin that was deleted, until its file is known to be gone too.
	deleted map[string]*v1alpha1.Plugin
}

// pluginState is what one reconcile of a plugin leaves for the next. Only those touch it.
type pluginState struct {
	// absenceReportedOn is the Plugin that has been told of its missing file. That is done once, so that two hosts which
	// were given different directories by mistake do not overwrite each other's reports for ever.
	absenceReportedOn types.UID
	// synced is the NAME.yaml that the spec was last taken from, if hasSynced is set.
	synced          *source.Sidecar
	hasSynced       bool
	crdCheck        crdCheck
	conversionCheck conversionCheck
	// migrations are by the name of the CRD.
	migrations map[string]*installer.Migration
}

// New returns a controller that does nothing until it is opened and run.
func New(options Options) *Controller {
	return &Controller{
		options: options,
		loop:    loop.New[string]("stagehost-plugins", options.Cache, options.Log),
		leases:  &leaseChecker{client: options.Cache.Connection().As(kube.Host)},
		states:  map[string]*pluginState{},
		deleted: map[string]*v1alpha1.Plugin{},
	}
}

// Open reads the Plugins from a watch that is in sync, and tells the catalog of them. A standby does that too.
func (c *Controller) Open(resource kube.Resource) {
	c.options.Plugins.Open(c.options.Cache, resource, c.options.Log, func(old, current *v1alpha1.Plugin) {
		name := cmp.Or(current, old).Name
		c.mu.Lock()
		delete(c.deleted, name)
		if current == nil {
			c.deleted[name] = old
		}
		c.mu.Unlock()
		c.options.Catalog.Record(name, current)
		c.Wake(name)
	})
}

// Wake queues a plugin, and does not block.
func (c *Controller) Wake(name string) { c.loop.Enqueue(name) }

// WakeAll queues every plugin, and does not block.
func (c *Controller) WakeAll() {
	for _, obj := range c.options.Plugins.All() {
		c.Wake(obj.Name)
	}
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.loop.Run(ctx, 4, c.reconcile) }

// Close is for a controller that may not have been run.
func (c *Controller) Close() { c.loop.Close() }

func (c *Controller) stateOf(name string) *pluginState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.states[name] == nil {
		c.states[name] = &pluginState{migrations: map[string]*installer.Migration{}}
	}
	return c.states[name]
}

func (c *Controller) reconcile(ctx context.Context, sess *session.Session, name string) (loop.Result, error) {
	obj := c.options.Plugins.Get(name)
	offer := c.options.Catalog.Offer(name, obj)
	if obj == nil {
		// The file may have been removed a moment before the object, and not be missed yet.
		if _, err := os.Stat(offer.File.Path); errors.Is(err, fs.ErrNotExist) {
			c.remove(name)
			return loop.Result{Forget: true}, nil
		}
		if offer.Loading {
			return loop.Result{}, nil
		}
		created, err := c.createPlugin(ctx, sess, name, offer)
		if err != nil {
			return loop.Result{}, err
		}
		obj = created
	}
	obj, specErr, syncErr := c.syncSpec(ctx, sess, obj, offer)
	// An outage must neither stop a rollback nor count against the wanted version, so the catalog goes on as if
	// the file were still loading.
	offer.Loading = offer.Loading || syncErr != nil || c.awaitsProbe(obj, offer)

	progress, crdErr := c.advance(ctx, sess, obj, offer, specErr)
	if progress.Changed {
		c.options.Types.PluginChanged(name, progress.Serving)
	}
	if err := cmp.Or(syncErr, crdErr); err != nil {
		return loop.Result{}, err
	}
	crds, err := c.settleCRDs(ctx, sess, obj, progress)
	if kube.IsTransient(err) {
		return loop.Result{}, err
	}
	progress.Refusal = cmp.Or(progress.Refusal, err)
	crds.migrations, crds.migrateAfter = c.migrate(ctx, sess, obj, progress)
	return c.report(ctx, sess, obj, offer, progress, crds)
}

// advance has the catalog take a step of the rollout. It fails if the CRDs could not be written for now.
func (c *Controller) advance(ctx context.Context, sess *session.Session, obj *v1alpha1.Plugin, offer catalog.Offer, specErr error) (_ catalog.Progress, transient error) {
	last := c.options.Catalog.Serving(obj.Name)
	evidence := c.options.Types.EvidenceOn(obj.Name, last)
	if last != nil && last.Current != nil && last.Canary == nil {
		var err error
		evidence.CRDs, err = c.checkCRDs(ctx, sess, last.Current, false)
		if err != nil {
			evidence.NotServed = cmp.Or(evidence.NotServed, "the host is "+err.Error())
		}
	}
	evidence.RequestCrash = requestCrashOf(obj, last)
	own, others := c.options.Shard.Standing(obj.Status)
	progress := c.options.Catalog.Advance(catalog.Step{
		Plugin: obj, Offer: offer, SpecErr: specErr, Evidence: evidence, History: historyOf(obj, own), Others: others,
		Prepare: func(wanted, lastGood *plugin.Version) (err error) {
			if lastGood != nil && !plugin.SameVersion(own.Serving, &wanted.Revision) {
				err = checkNewKinds(ctx, sess, wanted.Description, lastGood.Description)
			}
			if err == nil {
				err = c.prepareCRDs(ctx, sess, obj, last, wanted)
			}
			if kube.IsTransient(err) {
				transient = err
			}
			return err
		},
	})
	return progress, transient
}

func (c *Controller) remove(name string) {
	c.mu.Lock()
	hadPlugin := c.deleted[name] != nil
	delete(c.deleted, name)
	delete(c.states, name)
	c.mu.Unlock()

	last := c.options.Catalog.Serving(name)
	c.options.Catalog.Remove(name, hadPlugin)
	metrics.ForgetPlugin(name)
	c.options.Types.PluginChanged(name, nil)
	if last != nil {
		c.options.Log.Info("Plugin is removed", "plugin", name)
	}
}
