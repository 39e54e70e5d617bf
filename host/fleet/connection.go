package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
)

const (
	probeTimeout = 2 * time.Second
	// dialTimeout is longer, since it covers a handshake and, for many clusters at once, a busy host.
	dialTimeout = 10 * time.Second
	syncTimeout = 10 * time.Second
)

var errCredentials = errors.New("does not accept the kubeconfig's credentials")

// connection is a cluster under one kubeconfig.
type connection struct {
	name      multicluster.ClusterName
	endpoint  *endpoint
	transport *transport
	client    *http.Client
	cluster   cluster.Cluster
	log       logr.Logger
	// indexed holds the indexes that it has or is getting.
	indexed sync.Map

	// ctx ends its caches and engagements, and lifetime its requests too.
	ctx, lifetime context.Context
	cancel        context.CancelFunc
}

// dial returns a connection that answers, may list the collections, and has filled its indexes. It gives up when ctx
// ends, which the connection outlasts.
func (m *member) dial(ctx context.Context, e *endpoint, collections []string) (_ *connection, err error) {
	config := e.config()
	t, err := newTransport(config, func() { m.suspect.Send() })
	if err != nil {
		return nil, fmt.Errorf("its certificates cannot be used: %w", err)
	}
	c := &connection{name: m.status.Name, endpoint: e, transport: t, log: m.log, lifetime: m.ctx}
	// A redirect would carry the token to wherever the server says.
	c.client = &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	c.ctx, c.cancel = context.WithCancel(m.ctx)
	stop := context.AfterFunc(ctx, c.cancel)
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			c.close(false)
		}
	}()
	if err := c.ask(dialTimeout); err != nil {
		return nil, err
	}
	if err := c.mayList(collections, m.current); err != nil {
		return nil, err
	}

	options := append([]cluster.Option{func(o *cluster.Options) { o.Scheme, o.Logger = m.fleet.manager.GetScheme(), m.log }}, m.fleet.options.ClusterOptions...)
	c.cluster, err = cluster.New(config, append(options, func(o *cluster.Options) { o.HTTPClient = c.client })...)
	if err != nil {
		return nil, err
	}
	// A kind that this cluster lacks or forbids must not keep it from serving the rest.
	await(c.ctx, syncTimeout, inBackground(func() {
		m.fleet.addIndexes(c)
		go func() {
			if err := c.cluster.Start(c.ctx); err != nil {
				c.log.Error(err, "A cluster's cache has stopped")
			}
		}()
		c.cluster.GetCache().WaitForCacheSync(c.ctx)
	}))
	return c, c.ctx.Err()
}

type probeKey struct{}

func (c *connection) get(timeout time.Duration, address string) (status int, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(c.ctx, probeKey{}, true), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	response, err := c.client.Do(request)
	if err != nil && ctx.Err() != nil {
		return 0, fmt.Errorf("%s did not answer within %s", c.endpoint.server, timeout)
	}
	if err != nil {
		return 0, err
	}
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<20))
	return response.StatusCode, response.Body.Close()
}

func (c *connection) probe() error { return c.ask(probeTimeout) }

// ask uses a path that every user may read, and nobody without credentials.
func (c *connection) ask(timeout time.Duration) error {
	switch status, err := c.get(timeout, c.endpoint.server+"/api"); {
	case err != nil || status == http.StatusOK || status == http.StatusTooManyRequests: // a busy server is still there
		return err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%s %w (status %d)", c.endpoint.server, errCredentials, status)
	default:
		return fmt.Errorf("%s answers with status %d", c.endpoint.server, status)
	}
}

// mayList refuses a credential that is valid but would break what works under the old connection, which may be nil.
func (c *connection) mayList(collections []string, old *connection) error {
	var group errgroup.Group
	group.SetLimit(8)
	failures := make([]error, len(collections))
	for i, collection := range collections {
		group.Go(func() error {
			status, err := c.get(dialTimeout, c.endpoint.server+collection)
			if path, _, _ := strings.Cut(collection, "?"); status == http.StatusForbidden && !old.isForbidden(collection) {
				err = fmt.Errorf("the new credentials may not list %s, which is in use", path)
			}
			failures[i] = err
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(failures...) // the same one each time, since a new message wakes plugins
}

// isForbidden asks anew, because a watch outlives the right to it.
func (c *connection) isForbidden(collection string) bool {
	if c == nil {
		return false
	}
	status, _ := c.get(probeTimeout, c.endpoint.server+collection)
	return status == http.StatusForbidden
}

// engage keeps a component engaged for as long as both last. The channel is closed after the first try.
func (c *connection) engage(a *aware) <-chan struct{} {
	tried := make(chan struct{})
	markTried := sync.OnceFunc(func() { close(tried) })
	go func() {
		defer markTried()
		retryDelay := backoffUpTo(time.Minute)
		for c.ctx.Err() == nil && a.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(c.ctx)
			stop := context.AfterFunc(a.ctx, cancel)
			err := a.Engage(ctx, c.name, c.cluster)
			markTried()
			if err == nil {
				context.AfterFunc(ctx, func() { stop() })
				return
			}
			stop()
			if ctx.Err() == nil {
				c.log.Error(err, "A component cannot engage a cluster; trying again")
			}
			cancel()
			await(c.ctx, retryDelay(), nil)
		}
	}()
	return tried
}

// close lets requests in flight finish if the connection has been replaced, and otherwise fails them.
func (c *connection) close(replaced bool) {
	c.cancel()
	if !replaced {
		c.transport.close()
		return
	}
	go func() {
		c.transport.drain(c.lifetime)
		c.transport.close()
	}()
}
