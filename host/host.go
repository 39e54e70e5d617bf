// Package host runs Stagehost inside a controller-runtime manager.
//
//	h, err := host.New(host.Options{PluginDir: "plugins"})
//	if err != nil { ... }
//	if err := h.SetupWithManager(mgr); err != nil { ... }
package host

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/budget"
	"github.com/stagehost/stagehost/host/internal/clusters"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/shard"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

const userAgent = "stagehost"

// Options configure a [Host]. None is required.
type Options struct {
	// PluginDir holds the NAME.wasm files to run. The host follows changes to it, and trusts what it holds.
	PluginDir string
	// PluginFiles are modules from elsewhere that run as if they were in PluginDir, unless it has a file of the same name.
	PluginFiles []string
	// Sources is what the host demands of the modules that it pulls for Plugins.
	Sources SourcePolicy
	// CacheDir keeps compiled code and last good modules across restarts. The host runs the code that it finds
	// there, so nobody else may write to it. If it is empty, nothing is kept.
	CacheDir string
	// Workers is how many objects of each type are reconciled at once. The default is 4.
	Workers int
	// MemoryBudget bounds, in bytes, the memory of all running passes. The default is 1 GiB, and at most a third of the
	// container's memory limit.
	MemoryBudget int64
	// CacheBudget bounds, in bytes, the cached objects, the replies of a fleet, and the modules' snapshots and idle
	// instances. The default is a third of the container's memory limit, or with none 1 GiB.
	CacheBudget int64
	// CompileMemory bounds, in bytes, the compiling of one module. The default is a quarter of the container's memory
	// limit, within 256 and 768 MiB. For that the host starts its own program again, which compiles and exits before main.
	CompileMemory int64
	// CompileConcurrency is how many modules are compiled at once. The default is 2.
	CompileConcurrency int
	// DrainTimeout is how long running passes may go on once the manager stops. The default is 10 s.
	DrainTimeout time.Duration
	// Shard has the host serve only some objects, beside other hosts that serve the rest.
	Shard *Shard
	// Webhooks say where the API server calls the stages mutate, validate and convert.
	Webhooks Webhooks
	// ConnectTo maps a host:port that a plugin is granted to the one that is dialled in its place, such as that of a
	// kubectl port-forward. It is for a host that runs outside its cluster.
	ConnectTo map[string]string
	// TracerProvider gets a span for each pass, phase and host call. The default is OpenTelemetry's global one.
	TracerProvider trace.TracerProvider

	// RecordDir keeps the passes that failed, and those of objects annotated stagehost.dev/record: "true", for
	// stagehost replay. If it is empty, none is kept.
	RecordDir string
	// RecordSize bounds RecordDir, in bytes. The default is 256 MiB.
	RecordSize int64
	// RecordSecrets keeps Secret data, credentials and all that derives from them in recordings.
	RecordSecrets bool
	// Fleet gives plugins other clusters. The host starts it, so it must also be a [multicluster.ProviderRunnable], as
	// those of package fleet are. For any other provider, use [Host.SetupWithMultiClusterManager].
	Fleet multicluster.Provider
}

// SourcePolicy holds for every module that is pulled, also when it is then read from the cache.
type SourcePolicy struct {
	// Allowed are OCI repositories and https URLs, each with all that is below it. With none, any is allowed.
	Allowed []string
	// RequireSignatures refuses a module unless Signers, or else its Plugin's verification, vouches for it.
	RequireSignatures bool
	// Signers, if there are any, must have signed every module, whatever its Plugin says.
	Signers v1alpha1.Verification
	// TrustedRoot is Sigstore's trusted_root.json, which keyless signatures are checked against.
	TrustedRoot []byte
}

// Webhooks say where the API server calls the host. With none of them set and an API server on loopback, the host picks a
// port there.
type Webhooks struct {
	// BindAddress is where every replica listens, such as :9443. "0" turns webhooks off.
	BindAddress string
	// URL, such as https://host.example.com:9443, leads there. So does port 443 of the Service with this name in Namespace.
	// Set one of the two.
	URL, Service string
	// Namespace is the host's own, in which nothing is intercepted. It holds the Secret with the certificate authorities.
	// If it is empty, kube-system does.
	Namespace string
	// CertDir holds tls.crt, tls.key and ca.crt, in place of the certificates that the host makes.
	CertDir string
}

func (w Webhooks) internal() app.Webhooks {
	return app.Webhooks{BindAddress: w.BindAddress, CertDir: w.CertDir, Address: registrar.Address{URL: w.URL, Service: w.Service, Namespace: w.Namespace}}
}

// Shard is one of several hosts of a cluster. Their selectors must not overlap.
type Shard struct {
	// Name stands for it in the status of Plugins.
	Name     string
	Selector labels.Selector
	// Lease is the one that its manager holds. The other shards stop waiting for it once that is gone or long expired.
	Lease types.NamespacedName
}

// Host reconciles the types that its plugins provide.
type Host struct {
	options Options
	policy  source.Policy
	dialer  egress.Dialer
	caches  *budget.Budget
	// app is nil until the host is set up.
	app *app.Host
}

// New checks the options, and starts nothing.
func New(options Options) (*Host, error) {
	switch {
	case options.Shard != nil && (options.Shard.Name == "" || options.Shard.Selector == nil || options.Shard.Selector.String() == ""):
		return nil, errors.New("a shard needs a name and a selector")
	case options.Workers < 0 || options.CompileConcurrency < 0 || options.DrainTimeout < 0:
		return nil, errors.New("workers, compile concurrency and drain timeout cannot be negative")
	case min(options.MemoryBudget, options.CacheBudget, options.CompileMemory, options.RecordSize) < 0:
		return nil, errors.New("memory budget, cache budget, compile memory and record size cannot be negative")
	}
	if _, err := options.directory(logr.Discard()); err != nil {
		return nil, err
	}
	if err := options.Webhooks.internal().Check(); err != nil {
		return nil, err
	}
	s := options.Sources
	policy, err := source.NewPolicy(source.PolicyOptions{AllowedSources: s.Allowed, RequireSignatures: s.RequireSignatures, Signers: s.Signers, TrustedRoot: s.TrustedRoot})
	if err != nil {
		return nil, err
	}
	dialer, err := egress.NewDialer(options.ConnectTo)
	if err != nil {
		return nil, err
	}
	caches := budget.New(cmp.Or(options.CacheBudget, budget.Defaults(budget.ContainerLimit()).Caches))
	return &Host{options: options, policy: policy, dialer: dialer, caches: caches}, nil
}

func (o Options) directory(log logr.Logger) (*source.Directory, error) {
	if o.PluginDir == "" && len(o.PluginFiles) > 0 {
		return nil, errors.New("plugin files need a plugin directory too, which may be empty")
	}
	if o.PluginDir == "" {
		return nil, nil
	}
	directory, err := source.NewDirectory(o.PluginDir, log)
	if err != nil {
		return nil, err
	}
	for _, path := range o.PluginFiles {
		if err := directory.Include(path); err != nil {
			return nil, err
		}
	}
	return directory, nil
}

// Ready is a check for the manager's readiness probe. It passes once the host has read its Plugins, on a standby too,
// however any of them fares, and has loaded the modules that the API server calls.
func (h *Host) Ready(*http.Request) error {
	if h.app == nil || !h.app.IsConnected() {
		return errors.New("the host has not reached the API server")
	}
	if !h.app.CanAnswer() {
		return errors.New("the host lacks a module that the API server calls, or is still loading it")
	}
	return nil
}

// SetupWithManager makes the host start and stop with a manager. It uses the manager's connection settings, logger
// and leader election, but keeps caches of its own. Call it once.
func (h *Host) SetupWithManager(mgr manager.Manager) error {
	if h.options.Fleet == nil {
		return h.setUp(mgr, nil)
	}
	provider, isRunnable := h.options.Fleet.(multicluster.ProviderRunnable)
	if !isRunnable {
		return errors.New("the fleet has no Start method, so it engages its clusters with a multicluster manager; use SetupWithMultiClusterManager")
	}
	adapter := newFleetAdapter(h.options.Fleet, h.caches, mgr.GetLogger())
	start := manager.RunnableFunc(func(ctx context.Context) error { return provider.Start(ctx, adapter) })
	return errors.Join(h.setUp(mgr, adapter.fleet), mgr.Add(adapter), mgr.Add(start))
}

// SetupWithMultiClusterManager is [Host.SetupWithManager] for a multicluster-runtime manager, whose provider is then
// the host's fleet.
func (h *Host) SetupWithMultiClusterManager(mgr mcmanager.Manager) error {
	if h.options.Fleet != nil {
		return errors.New("a multicluster manager has its own provider; leave Options.Fleet unset")
	}
	adapter := newFleetAdapter(mgr.GetProvider(), h.caches, mgr.GetLogger())
	return errors.Join(h.setUp(mgr.GetLocalManager(), adapter.fleet), mgr.Add(adapter))
}

func (h *Host) setUp(mgr manager.Manager, fleet *clusters.Fleet) error {
	if h.app != nil {
		return errors.New("the host is already set up with a manager")
	}
	log := mgr.GetLogger().WithName("stagehost")
	directory, err := h.options.directory(log)
	if err != nil {
		return err
	}
	config := rest.CopyConfig(mgr.GetConfig())
	if !strings.HasPrefix(config.UserAgent, userAgent) {
		config.UserAgent = strings.TrimSpace(userAgent + " " + config.UserAgent)
	}
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS = -1 // the API server's own fairness does this better than client-go's 5 a second
	}
	options := app.Options{
		Config:    config,
		Directory: directory,
		Policy:    h.policy,
		Sandbox: sandbox.Options{
			CacheDir: h.options.CacheDir, MemoryBudget: h.options.MemoryBudget,
			CompileConcurrency: h.options.CompileConcurrency, CompileMemory: h.options.CompileMemory,
		},
		Caches:         h.caches,
		KeepModules:    true,
		Workers:        cmp.Or(h.options.Workers, 4),
		DrainTimeout:   cmp.Or(h.options.DrainTimeout, 10*time.Second),
		Recordings:     record.Options{Dir: h.options.RecordDir, MaxBytes: h.options.RecordSize, KeepSecrets: h.options.RecordSecrets},
		Fleet:          fleet,
		Dialer:         h.dialer,
		Webhooks:       h.options.Webhooks.internal(),
		TracerProvider: h.options.TracerProvider,
		Log:            log,
	}
	if s := h.options.Shard; s != nil {
		options.Shard = shard.Shard{Name: s.Name, Selector: s.Selector, Lease: path.Join(s.Lease.Namespace, s.Lease.Name)}
	}
	h.app = app.New(options)
	return errors.Join(mgr.Add(loader{h.app}), mgr.Add(manager.RunnableFunc(h.app.Run)))
}

// loader runs on every replica, so that a standby has its modules compiled.
type loader struct{ app *app.Host }

func (loader) NeedLeaderElection() bool { return false }

func (l loader) Start(ctx context.Context) error { return l.app.Load(ctx) }
