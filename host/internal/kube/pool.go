// Package kube gives passes their view of a cluster: cached reads that become watches, writes that are visible at
// once, and children.
//
// Objects are kept as the JSON that the API server sent, since that is what guests consume.
package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// Key picks a connection. Nothing that is cached under one key is served under another.
type Key struct {
	// Cluster is empty for the host's own.
	Cluster string
	// Identity is a user to impersonate, or empty for the host's own.
	Identity string
}

// Pool holds a [Client] for each [Key]. It is safe for concurrent use.
type Pool struct {
	ctx    context.Context // of every watch
	config *rest.Config
	log    logr.Logger

	mu      sync.Mutex
	clients map[Key]*Client
}

// NewPool returns a pool whose watches end with ctx.
func NewPool(ctx context.Context, config *rest.Config, log logr.Logger) *Pool {
	return &Pool{ctx: ctx, config: config, log: log, clients: map[Key]*Client{}}
}

// Client returns the connection for a key.
func (p *Pool) Client(key Key) (*Client, error) {
	if key.Cluster != "" {
		return nil, Errorf(metav1.StatusReasonServiceUnavailable, "the host has no connection to cluster %q", key.Cluster)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if client, exists := p.clients[key]; exists {
		return client, nil
	}
	config := rest.CopyConfig(p.config)
	if key.Identity != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: key.Identity}
	}
	client, err := newClient(p.ctx, config, p.log)
	if err != nil {
		return nil, err
	}
	p.clients[key] = client
	return client, nil
}

// Client is one connection with its caches. It is safe for concurrent use.
type Client struct {
	ctx  context.Context
	rest *rest.RESTClient
	log  logr.Logger
	// linger is how long a watch outlives its last user, so that objects that come and go do not cause lists.
	linger time.Duration

	crds      *watch
	discovery discoveryCache

	mu      sync.RWMutex
	watches map[schema.GroupResource]map[string]map[watchKey]*watch // by resource, then namespace
}

func newClient(ctx context.Context, config *rest.Config, log logr.Logger) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"}) // to decode errors
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	config.Timeout = 0 // it would cut watches short
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{ctx: ctx, rest: client, log: log, linger: 5 * time.Second, watches: map[schema.GroupResource]map[string]map[watchKey]*watch{}}
	c.crds = c.acquire(watchKey{resource: CRDs, summary: true})
	c.crds.subscribe(func(change Change) { c.discovery.forgetGroup(change.Latest().CRD.Group) })
	return c, nil
}

// ReasonNoKindMatch is the reason of the error for a kind that the cluster does not serve.
const ReasonNoKindMatch metav1.StatusReason = "NoKindMatch"

// Errorf returns an error that the functions of k8s.io/apimachinery/pkg/api/errors understand.
func Errorf(reason metav1.StatusReason, format string, args ...any) error {
	return &statusError{metav1.Status{Status: metav1.StatusFailure, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

type statusError struct{ status metav1.Status }

func (e *statusError) Error() string         { return e.status.Message }
func (e *statusError) Status() metav1.Status { return e.status }
