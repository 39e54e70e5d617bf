// Package controller wires the host together. One loop turns modules into serving plugins, one turns plugins into
// provider types, and each type has a controller of its own that is started and stopped at run time.
package controller

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

// Options configure a [Controller].
type Options struct {
	Config *rest.Config
	// Directory may be nil.
	Directory *source.Directory
	Policy    source.Policy
	Engine    *sandbox.Engine
	CacheDir  string
	// Workers is the default for each type.
	Workers int
	// DrainTimeout is how long running passes may go on once the host is told to stop.
	DrainTimeout time.Duration
	Shard        Shard
	// Recordings keeps failed and annotated passes. If it is nil, none is kept.
	Recordings *record.Store
	// Fleet is nil if the host reaches only its own cluster.
	Fleet *clusters.Fleet
	// NoTrials is as in [catalog.Options].
	NoTrials bool
	// Observe, if set, is told of every pass by its worker.
	Observe func(v1alpha1.PassReport)
	// TracerProvider defaults to the global one.
	TracerProvider trace.TracerProvider
	Log            logr.Logger
}

// Controller is the host.
type Controller struct {
	options Options
	log     logr.Logger
	tracer  trace.Tracer
	catalog *catalog.Catalog
	plugins *plugins
	types   *providerTypes
	// preview is set if the controller runs single passes for a command.
	preview *Preview

	// life is the context of the caches and the passes. It outlasts that of Run by the drain.
	life context.Context
	end  context.CancelFunc
	// stopping ends with the context of Run.
	stopping context.Context
	// leading is held by Run, and by whatever then closes the host.
	leading sync.Mutex
	// connected is closed once Load has set client and opened the records.
	connected chan struct{}
	client    *cache.Cache
	events    *events
}

// New returns a host that does nothing until it is loaded and run.
func New(options Options) *Controller {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	c := &Controller{options: options, log: options.Log, tracer: options.TracerProvider.Tracer("stagehost"), connected: make(chan struct{})}
	c.life, c.end = context.WithCancel(context.Background())
	c.plugins, c.types, c.stopping = newPlugins(c), newProviderTypes(c), c.life
	c.catalog = catalog.New(catalog.Options{
		Directory: options.Directory, Engine: options.Engine, CacheDir: options.CacheDir,
		Puller:       &source.Puller{Policy: options.Policy, CacheDir: options.CacheDir, Credentials: c.pullCredentials, Log: options.Log},
		Certificates: c.certificate, NoTrials: options.NoTrials, Changed: c.plugins.loop.enqueue, Log: options.Log,
	})
	return c
}

// Load follows the plugin directory and the Plugins, and pulls and compiles their modules, until ctx ends. Every
// replica runs it, so that a standby is ready to take over.
func (c *Controller) Load(ctx context.Context) (err error) {
	defer func() {
		// A manager tells Run to stop only once this has returned.
		if c.leading.TryLock() {
			c.close()
			return
		}
		go func() {
			c.leading.Lock()
			c.close()
		}()
	}()
	defer c.exportGauges()()
	if c.client, err = cache.New(c.life, c.options.Config, cache.Options{Log: c.log}); err != nil {
		return err
	}
	c.catalog.Start(ctx)
	if err := c.setUp(ctx, c.openRecords); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (c *Controller) close() {
	defer c.leading.Unlock()
	c.end()
	c.plugins.loop.queue.ShutDown()
	c.types.loop.queue.ShutDown()
	c.options.Engine.Close()
}

// IsConnected reports whether Load has reached the API server.
func (c *Controller) IsConnected() bool {
	select {
	case <-c.connected:
		return true
	default:
		return false
	}
}

// Run reconciles until ctx ends, and then lets the running passes finish. Only the leader may run it, and only once.
func (c *Controller) Run(ctx context.Context) (err error) {
	select {
	case <-c.connected:
	case <-ctx.Done():
		return nil
	}
	c.leading.Lock()
	defer c.leading.Unlock()
	if c.life.Err() != nil {
		return nil
	}
	defer c.end()
	c.stopping = ctx
	context.AfterFunc(ctx, func() {
		c.log.Info("Host is draining", "timeout", c.options.DrainTimeout.String())
		time.AfterFunc(c.options.DrainTimeout, c.end)
	})
	if c.events, err = newEvents(c.life, c.options.Config); err != nil {
		return err
	}
	if err := c.setUp(ctx, c.updateOwnCRDs); err != nil || ctx.Err() != nil {
		return err
	}
	c.log.Info("Host is running", "workers", c.options.Workers)

	finishRecording := c.startRecording()
	var group sync.WaitGroup
	group.Go(func() { c.plugins.loop.run(ctx, c.client, 4, c.plugins.reconcile) })
	group.Go(func() { c.types.loop.run(ctx, c.client, 8, c.types.reconcile) })
	group.Go(func() { newExplainer(c).run(ctx) })
	group.Wait()
	c.types.stopAll()
	finishRecording()
	c.log.Info("Host has stopped", "drained", c.life.Err() == nil)
	return nil
}
