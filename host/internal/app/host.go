// Package app builds the host from its packages, once: a [Host] for run, dev and an embedding program, and a [Preview]
// for render, diff and replay. It decides nothing, and no package of the host's own calls it but package preview.
package app

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/controller/object"
	plugincontroller "github.com/stagehost/stagehost/host/internal/controller/plugin"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/events"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/reconcile"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/review"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/shard"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/webhook"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

// Options configure a [Host].
type Options struct {
	Config *rest.Config
	// Directory may be nil.
	Directory *source.Directory
	Policy    source.Policy
	// Sandbox has the cache directory. Its imports, its caches and its log are filled in.
	Sandbox sandbox.Options
	// Caches may be nil.
	Caches *budget.Budget
	// KeepModules keeps last good and pulled modules in that directory too.
	KeepModules bool
	// Workers is the default for each type.
	Workers int
	// DrainTimeout is how long running passes may go on once the host is told to stop.
	DrainTimeout time.Duration
	Shard        shard.Shard
	Webhooks     Webhooks
	// Recordings says where failed and annotated passes are kept. With no directory, none is.
	Recordings record.Options
	// Fleet is nil if the host reaches only its own cluster.
	Fleet *clusters.Fleet
	// Dialer connects plugins to other servers.
	Dialer egress.Dialer
	// NoTrials is as in [catalog.Options].
	NoTrials bool
	// Observe, if set, is told of every pass by its worker.
	Observe func(v1alpha1.PassReport)
	// TracerProvider defaults to the global one.
	TracerProvider trace.TracerProvider
	Log            logr.Logger
}

// Host is the whole running host.
type Host struct {
	options Options
	// life is the context of the caches and the passes. It outlasts that of Run by the drain.
	life context.Context
	end  context.CancelFunc
	// leading is held by Run, and by whatever then closes the host.
	leading sync.Mutex
	// connected is closed once Load has built the parts and read the host's own objects.
	connected chan struct{}
	parts     *parts
	// finishRecording waits for the recordings that are queued.
	finishRecording func()
}

// parts are what a host is made of.
type parts struct {
	engine     *sandbox.Engine
	cache      *cache.Cache
	objects    *typed.Plugins
	catalog    *catalog.Catalog
	recordings *record.Store
	plugins    *plugincontroller.Controller
	types      *providertype.Controller
	endpoint   endpoint
	registrar  *registrar.Registrar
	webhooks   *webhook.Server
}

// NewEngine returns a sandbox that offers the host's imports.
func NewEngine(options sandbox.Options) *sandbox.Engine {
	options.Imports = hostcall.Imports()
	return sandbox.NewEngine(options)
}

// New returns a host that does nothing until it is loaded and run.
func New(options Options) *Host {
	h := &Host{options: options, connected: make(chan struct{})}
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

func build(life context.Context, options Options, connected <-chan struct{}) (_ *parts, err error) {
	log := options.Log
	p := &parts{objects: &typed.Plugins{}}
	p.cache, err = cache.New(life, options.Config, cache.Options{Budget: options.Caches, Log: log})
	if err != nil {
		return nil, err
	}
	recorder, err := events.NewRecorder(life, options.Config)
	if err != nil {
		return nil, err
	}
	client := p.cache.Connection().As(kube.Host)
	webhooksChanged := func() {
		if p.plugins != nil {
			p.plugins.WakeAll()
			p.types.WakeGuarded()
		}
	}
	p.endpoint, err = listen(life, options, client, webhooksChanged)
	if err != nil {
		return nil, err
	}
	p.registrar = registrar.New(registrar.Options{
		Address: p.endpoint.address, IsGuess: p.endpoint.isGuess, Certs: p.endpoint.certs,
		Client: client, Plugins: p.objects, Shard: options.Shard.Name, Changed: webhooksChanged,
	})
	options.Sandbox.Log = log
	options.Sandbox.Caches = options.Caches
	p.engine = NewEngine(options.Sandbox)
	if options.Recordings.Dir != "" {
		options.Recordings.Log = log
		p.recordings = record.NewStore(options.Recordings)
	}

	var moduleDir string
	if options.KeepModules {
		moduleDir = options.Sandbox.CacheDir
	}
	secrets := secrets{client}
	wakePlugin := func(name string) { p.plugins.Wake(name) }
	p.catalog = catalog.New(catalog.Options{
		Directory: options.Directory,
		Puller:    &source.Puller{Policy: options.Policy, CacheDir: moduleDir, Credentials: secrets.pullCredentials, Log: log},
		Engine:    p.engine,
		CacheDir:  moduleDir,
		Network:   plugin.Network{Dialer: options.Dialer, Certificates: secrets.certificate},
		NoTrials:  options.NoTrials,
		Changed:   wakePlugin,
		Log:       log,
		Standing: func(status v1alpha1.PluginStatus) v1alpha1.ShardStatus {
			own, _ := options.Shard.Standing(status)
			return own
		},
	})
	records := &typed.ProviderTypes{}
	reviewer := review.Reviewer{Cache: p.cache, Fleet: options.Fleet, Record: recordCrashes(p.recordings), Tracer: tracerOf(options.TracerProvider), Log: log}
	p.webhooks = webhook.New(webhook.Options{Catalog: p.catalog, Plugins: p.objects, Records: records, Connected: connected, Reviewer: reviewer, Log: log})
	reconciler := reconcile.Reconciler{
		Plugins:    p.catalog,
		Shard:      options.Shard,
		Fleet:      options.Fleet,
		Recordings: p.recordings,
		Events:     recorder,
		Tracer:     tracerOf(options.TracerProvider),
		Log:        log,
	}
	p.types = providertype.New(providertype.Options{
		Catalog:    p.catalog,
		Plugins:    p.objects,
		Records:    records,
		Registrar:  p.registrar,
		Objects:    object.Options{Cache: p.cache, Reconciler: reconciler, Life: life, Observe: options.Observe},
		Workers:    options.Workers,
		WakePlugin: wakePlugin,
		Log:        log,
	})
	p.plugins = plugincontroller.New(plugincontroller.Options{
		Cache: p.cache, Plugins: p.objects, Catalog: p.catalog, Types: p.types, Registrar: p.registrar, Reviewer: reviewer,
		Shard: options.Shard, Events: recorder, Log: log,
	})
	return p, nil
}

func tracerOf(provider trace.TracerProvider) trace.Tracer {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return provider.Tracer("stagehost")
}

// Load follows the plugin directory and the Plugins, and pulls and compiles their modules, until ctx ends. Every
// replica runs it, so that a standby is ready to take over.
func (h *Host) Load(ctx context.Context) (err error) {
	h.parts, err = build(h.life, h.options, h.connected)
	if err != nil {
		h.end()
		return err
	}
	h.finishRecording = h.startRecording()
	defer h.closeAfterRun()
	if e := h.parts.endpoint; e.listener != nil {
		go e.certs.Run(h.life)
		h.parts.webhooks.Start(e.listener, e.certs.Certificate)
	}
	unregister := registerGauges(h.parts, h.options.Caches, h.options.Shard)
	defer unregister()
	h.parts.catalog.Start(ctx)
	if err := h.setUp(ctx, h.open); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// closeAfterRun does not wait for Run, since a manager tells that to stop only once Load has returned.
func (h *Host) closeAfterRun() {
	closeParts := func() {
		defer h.leading.Unlock()
		h.stopAnswering()
		h.end()
		h.parts.plugins.Close()
		h.parts.types.Close()
		h.parts.engine.Close()
	}
	if h.leading.TryLock() {
		closeParts()
		return
	}
	go func() {
		h.leading.Lock()
		closeParts()
	}()
}

// stopAnswering comes after the passes have drained, since their writes may need the webhooks.
func (h *Host) stopAnswering() {
	ctx, cancel := context.WithTimeout(h.life, h.options.DrainTimeout)
	defer cancel()
	h.parts.webhooks.Stop(ctx)
	h.finishRecording()
}

// CanAnswer reports whether a connected host has what it needs for the API server's requests.
func (h *Host) CanAnswer() bool { return h.parts.webhooks.HasLoaded() }

// IsConnected reports whether Load has reached the API server.
func (h *Host) IsConnected() bool {
	select {
	case <-h.connected:
		return true
	default:
		return false
	}
}

// Run reconciles until ctx ends, and then lets the running passes finish. Only the leader may run it, and only once.
func (h *Host) Run(ctx context.Context) error {
	select {
	case <-h.connected:
	case <-ctx.Done():
		return nil
	}
	h.leading.Lock()
	defer h.leading.Unlock()
	if h.life.Err() != nil {
		return nil
	}
	defer h.end()
	context.AfterFunc(ctx, func() {
		h.options.Log.Info("Host is draining", "timeout", h.options.DrainTimeout.String())
		time.AfterFunc(h.options.DrainTimeout, h.end)
	})
	if err := h.setUp(ctx, h.updateOwnCRDs); err != nil || ctx.Err() != nil {
		return err
	}
	h.options.Log.Info("Host is running", "workers", h.options.Workers)

	var group sync.WaitGroup
	explainer := object.Explainer{Cache: h.parts.cache, Controllers: h.parts.types.ClusterControllers, Shard: h.options.Shard, Log: h.options.Log}
	group.Go(func() { h.parts.plugins.Run(ctx) })
	group.Go(func() { h.parts.types.Run(ctx) })
	group.Go(func() { explainer.Run(ctx) })
	group.Go(func() { h.parts.registrar.Run(ctx) })
	group.Wait()
	h.stopAnswering()
	h.options.Log.Info("Host has stopped", "drained", h.life.Err() == nil)
	return nil
}

// startRecording writes recordings in the background. finish waits for those that are queued, but not past the drain.
func (h *Host) startRecording() (finish func()) {
	if h.parts.recordings == nil {
		return func() {}
	}
	ctx, stop := context.WithCancel(h.life)
	done := make(chan struct{})
	go func() {
		defer close(done)
		h.parts.recordings.Run(ctx)
	}()
	return func() {
		stop()
		select {
		case <-done:
		case <-h.life.Done():
		}
	}
}
