package guest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

const controllerRuntime = "sigs.k8s.io/controller-runtime/"

// operatorManager leaves the election, the probes and the servers to the host.
type operatorManager struct {
	cluster.Cluster
	operator    *Operator
	log         logr.Logger
	controllers config.Controller
	ctx         context.Context
	webhooks    *webhookServer
	converters  conversion.Registry
}

// NewManager stands in for manager.New.
func (o *Operator) NewManager(restConfig *rest.Config, options manager.Options) (manager.Manager, error) {
	if o.manager != nil {
		return nil, errors.New("an imported operator can have only one manager")
	}
	m := &operatorManager{
		operator:    o,
		log:         options.Logger,
		controllers: options.Controller,
		ctx:         context.Background(),
		webhooks:    &webhookServer{mux: http.NewServeMux(), given: options.WebhookServer},
		converters:  conversion.NewRegistry(),
	}
	if m.log.GetSink() == nil {
		m.log = log.Log
	}
	if m.controllers.Logger.GetSink() == nil {
		m.controllers.Logger = m.log
	}
	if options.BaseContext != nil {
		m.ctx = options.BaseContext()
	}
	for path := range options.Metrics.ExtraHandlers {
		_ = m.AddMetricsServerExtraHandler(path, nil) // it only notes it
	}
	if options.Client.Cache != nil {
		consistent := reflect.ValueOf(options.Client.Cache).Elem().FieldByName("EnableReadYourWritesConsistency") // since v0.25
		if consistent.IsValid() && !consistent.IsNil() && consistent.Elem().Bool() {
			o.find(wire.FindingOption, "the client has EnableReadYourWritesConsistency, and would read from a cache that may be behind its writes")
			consistent.SetZero()
		}
	}
	var err error
	m.Cluster, err = cluster.New(restConfig, func(c *cluster.Options) {
		c.Scheme = options.Scheme
		c.MapperProvider = options.MapperProvider
		c.Logger = m.log
		c.Cache = options.Cache
		c.NewCache = options.NewCache
		c.Client = options.Client
		c.NewClient = options.NewClient
	})
	if err != nil {
		return nil, err
	}
	o.manager = m
	return m, nil
}

func (m *operatorManager) Add(runnable manager.Runnable) error {
	o, name := m.operator, nameOf(runnable)
	_, isCache := runnable.(cache.Cache)
	switch {
	case o.isServing:
		return errors.New("an imported operator cannot add a controller or a runnable after start-up")
	case strings.HasPrefix(name, controllerRuntime+"pkg/internal/controller.Controller["):
		o.addController(runnable)
	case isCache, name == controllerRuntime+"pkg/certwatcher.CertWatcher", name == controllerRuntime+"pkg/cluster.cluster":
	default:
		o.find(wire.FindingRunnable, "%s is added to the manager", name)
	}
	return nil
}

// nameOf names a function, or the type of anything else.
func nameOf(value any) string {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Func {
		return runtime.FuncForPC(v.Pointer()).Name()
	}
	return typeName(v.Type())
}

func typeName(t reflect.Type) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return cmp.Or(strings.TrimPrefix(t.PkgPath()+"."+t.Name(), "."), t.String())
}

// Start never returns, since the host does not tell a plugin that it stops.
func (m *operatorManager) Start(context.Context) error {
	close(m.operator.started)
	select {}
}

func (m *operatorManager) AddMetricsServerExtraHandler(path string, _ http.Handler) error {
	if !strings.HasPrefix(path, "/debug/") { // those are about the process
		m.operator.find(wire.FindingOption, "the metrics server has a handler for %s, which nothing would serve", path)
	}
	return nil
}

func (m *operatorManager) Elected() <-chan struct{}                    { return m.operator.started }
func (*operatorManager) AddHealthzCheck(string, healthz.Checker) error { return nil }
func (*operatorManager) AddReadyzCheck(string, healthz.Checker) error  { return nil }
func (m *operatorManager) GetWebhookServer() webhook.Server            { return m.webhooks }
func (m *operatorManager) GetLogger() logr.Logger                      { return m.log }
func (m *operatorManager) GetControllerOptions() config.Controller     { return m.controllers }
func (m *operatorManager) GetConverterRegistry() conversion.Registry   { return m.converters }
