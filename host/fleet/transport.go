package fleet

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/stagehost/stagehost/host/internal/egress"
)

const (
	// suspectAfter is how long a request may go unanswered before the cluster is probed.
	suspectAfter = time.Second
	// drainTime is how long a replaced connection has to finish its requests.
	drainTime = 30 * time.Second
)

var errClosed = errors.New("the connection to the cluster is closed")

// transport is one kubeconfig's own. client-go's are shared through a cache, and cannot be closed.
type transport struct {
	next    http.RoundTripper
	dialer  *connrotation.Dialer
	suspect func()
	// prefix is the path of the server's URL.
	prefix string
	ctx    context.Context
	abort  context.CancelFunc

	mu sync.Mutex
	// open holds the requests in flight, each with its collection if it is a watch that was accepted.
	open map[*http.Request]string
	// idle, if set, is closed when there are none.
	idle chan struct{}
}

func newTransport(config *rest.Config, suspect func()) (*transport, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	server, _ := url.Parse(config.Host) // it was checked
	t := &transport{
		suspect: suspect, prefix: server.EscapedPath(), open: map[*http.Request]string{},
		dialer: connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second, Control: egress.NoLinkLocal}).DialContext),
	}
	t.ctx, t.abort = context.WithCancel(context.Background())
	t.next, err = rest.HTTPWrappersForConfig(config, utilnet.SetTransportDefaults(&http.Transport{Proxy: config.Proxy, TLSClientConfig: tlsConfig, DialContext: t.dial}))
	return t, err
}

// dial does not outlast the transport, though net/http would have it outlast its request.
func (t *transport) dial(_ context.Context, network, address string) (net.Conn, error) {
	conn, err := t.dialer.DialContext(t.ctx, network, address)
	if err == nil && t.ctx.Err() != nil {
		return nil, errors.Join(errClosed, conn.Close())
	}
	return conn, err
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.ctx.Err() != nil {
		return nil, errClosed
	}
	t.track(request, "")
	isProbe := request.Context().Value(probeKey{}) != nil
	slow := time.AfterFunc(suspectAfter, func() {
		if !isProbe {
			t.suspect()
		}
	})
	response, err := t.next.RoundTrip(request)
	slow.Stop()
	if !isProbe && request.Context().Err() == nil && (err != nil || response.StatusCode == http.StatusUnauthorized) {
		t.suspect()
	}
	if err != nil {
		t.untrack(request)
		return nil, err
	}
	if query := request.URL.Query(); query.Get("watch") == "true" && response.StatusCode == http.StatusOK {
		t.track(request, strings.TrimPrefix(request.URL.EscapedPath(), t.prefix)+"?"+url.Values{"fieldSelector": query["fieldSelector"], "limit": {"1"}}.Encode())
	}
	if response.StatusCode == http.StatusSwitchingProtocols { // its body must stay a stream in both directions
		t.untrack(request)
		return response, nil
	}
	response.Body = trackedBody{response.Body, sync.OnceFunc(func() { t.untrack(request) })}
	return response, nil
}

type trackedBody struct {
	io.ReadCloser
	done func()
}

func (b trackedBody) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}

func (t *transport) track(request *http.Request, collection string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[request] = collection
}

func (t *transport) untrack(request *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, request)
	if len(t.open) == 0 && t.idle != nil {
		close(t.idle)
		t.idle = nil
	}
}

// watched returns a request for one item of each collection that is being watched.
func (t *transport) watched() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(t.open)), func(collection string) bool { return collection == "" })
}

// drain waits for the requests in flight, and a moment for those of callers that still hold the old cluster.
func (t *transport) drain(ctx context.Context) {
	await(ctx, suspectAfter, nil)
	idle := make(chan struct{})
	t.mu.Lock()
	t.idle = idle
	if len(t.open) == 0 {
		t.idle = nil
		close(idle)
	}
	t.mu.Unlock()
	await(ctx, drainTime, idle)
}

func (t *transport) close() {
	t.abort()
	t.dialer.CloseAll()
}
