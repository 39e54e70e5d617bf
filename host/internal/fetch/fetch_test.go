package fetch

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/egress"
)

// network is a fake resolver and dialer. Whatever address is dialled, the connection goes to the one local server.
type network struct {
	server *httptest.Server
	mu     sync.Mutex
	hosts  map[string]string
	dialed []string
}

func (n *network) client(t *testing.T, options Options) *Client {
	t.Helper()
	t.Cleanup(n.server.Close)
	options.Dialer.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		if address, known := n.hosts[host]; known {
			return []netip.Addr{netip.MustParseAddr(address)}, nil
		}
		return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
	}
	options.Dialer.Connect = func(ctx context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.dialed = append(n.dialed, address)
		return (&net.Dialer{}).DialContext(ctx, "tcp", n.server.Listener.Addr().String())
	}
	c, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	if options.Proxy == "" {
		c.proxy = http.ProxyURL(nil) // not the environment's
	}
	return c
}

var errNotGranted = errors.New("not granted")

func policy(named bool) Policy {
	return Policy{MaxBody: 100, Timeout: time.Minute, Allow: func(u *url.URL) (bool, error) {
		if u.Hostname() == "denied.test" {
			return false, errNotGranted
		}
		return named, nil
	}}
}

func echo(w http.ResponseWriter, r *http.Request) {
	switch query := r.URL.Query(); {
	case query.Has("to"):
		http.Redirect(w, r, query.Get("to"), map[bool]int{false: http.StatusFound, true: http.StatusTemporaryRedirect}[query.Has("keep")])
	case query.Has("large"):
		_, _ = w.Write(make([]byte, 101))
	case query.Has("hang"):
		<-r.Context().Done()
	default:
		_, _ = fmt.Fprint(w, r.Method, " ", r.Host, " ", r.Header.Get("Authorization"), r.Header.Get("X-Key"), r.Header.Get("Accept"))
		if r.TLS != nil {
			_, _ = fmt.Fprint(w, "certificates=", len(r.TLS.PeerCertificates))
		}
	}
}

func TestAddresses(t *testing.T) {
	const always, ifNamed, never = "always", "if named", "never"
	for address, want := range map[string]string{
		"203.0.113.1": always, "2001:db8::1": always,
		"127.0.0.1": ifNamed, "::1": ifNamed, "10.1.2.3": ifNamed, "::ffff:192.168.0.1": ifNamed, "100.64.0.1": ifNamed, "fd00::1": ifNamed,
		"169.254.1.1": never, "fe80::1": never, "::ffff:169.254.1.1": never, "64:ff9b::a9fe:101": never, "0.0.0.0": never, "224.0.0.1": never,
	} {
		n := &network{server: httptest.NewServer(http.HandlerFunc(echo)), hosts: map[string]string{"a.test": address}}
		c := n.client(t, Options{})
		// Named goes first, so that its connection is there to be misused.
		for _, named := range []bool{true, false} {
			_, err := c.Do(t.Context(), abi.FetchRequest{URL: "http://a.test/"}, policy(named))
			if allowed := want == always || want == ifNamed && named; allowed && err != nil || !allowed && !errors.As(err, new(*egress.Refused)) {
				t.Errorf("%s, named %t: %v", address, named, err)
			}
		}
		if dialed := strings.Join(n.dialed, " "); want == never && dialed != "" || strings.Contains(dialed, "a.test") {
			t.Errorf("%s: dialled %s", address, dialed)
		}
	}
}

func TestRedirectsAndLimits(t *testing.T) {
	n := &network{server: httptest.NewServer(http.HandlerFunc(echo)), hosts: map[string]string{"inside.test": "10.0.0.1"}}
	c := n.client(t, Options{})
	for query, want := range map[string]string{
		"to=/same":               "200 GET a.test tokenkeyjson",
		"to=/same&keep":          "200 POST a.test tokenkeyjson",
		"to=http://b.test/":      "200 GET b.test json",
		"to=http://a.test:8080/": "200 GET a.test:8080 json",
		"to=http://b.test/&keep": "307 ",
		"to=http://denied.test/": errNotGranted.Error(),
		"to=http://inside.test/": "private address",
		"large&secret":           ErrTooLarge.Error(),
	} {
		result, err := c.Do(t.Context(), abi.FetchRequest{
			Method: "post", URL: "http://a.test/?" + query, Body: []byte("secret"),
			Headers: map[string][]string{"authorization": {"token"}, "X-Key": {"key"}, "Accept": {"json"}, "Host": {"other.test"}},
		}, policy(false))
		got := fmt.Sprint(result.Status, " ", string(result.Body))
		if err == nil && got != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%s: got %q, %v", query, got, err)
		}
	}

	hasty := policy(false)
	hasty.Timeout = 20 * time.Millisecond
	if _, err := c.Do(t.Context(), abi.FetchRequest{URL: "http://a.test/?hang"}, hasty); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a server that hangs: %v", err)
	}
	if _, err := c.Do(t.Context(), abi.FetchRequest{URL: "file:///x"}, hasty); !errors.Is(err, ErrBadRequest) {
		t.Errorf("a file URL: %v", err)
	}
}

func TestCABundleAndClientCertificate(t *testing.T) {
	n := &network{server: httptest.NewUnstartedServer(http.HandlerFunc(echo))}
	n.server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	n.server.StartTLS()
	if _, err := n.client(t, Options{}).Do(t.Context(), abi.FetchRequest{URL: "https://example.com/"}, policy(false)); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("with no CA bundle: %v", err)
	}
	c := n.client(t, Options{
		CABundle:          string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.server.Certificate().Raw})),
		ClientCertificate: func(context.Context) (*tls.Certificate, error) { return &n.server.TLS.Certificates[0], nil },
	})
	for query, want := range map[string]string{"": "certificates=1", "to=https://example.com:8443/": "certificates=0"} {
		if result, err := c.Do(t.Context(), abi.FetchRequest{URL: "https://example.com/?" + query}, policy(false)); !strings.HasSuffix(string(result.Body), want) {
			t.Errorf("%q: got %q, %v", query, result.Body, err)
		}
	}
}

func TestProxy(t *testing.T) {
	n := &network{server: httptest.NewServer(http.HandlerFunc(echo)), hosts: map[string]string{"inside.test": "10.0.0.1"}}
	c := n.client(t, Options{Proxy: "http://proxy.test:3128"})
	if result, err := c.Do(t.Context(), abi.FetchRequest{URL: "http://a.test/"}, policy(false)); string(result.Body) != "GET a.test " || n.dialed[0] != "proxy.test:3128" {
		t.Errorf("got %q, %v, by way of %v", result.Body, err, n.dialed)
	}
	if _, err := c.Do(t.Context(), abi.FetchRequest{URL: "http://inside.test/"}, policy(false)); !errors.As(err, new(*egress.Refused)) {
		t.Errorf("a private address through the proxy: %v", err)
	}
}

// The grants would read each of these as a name that they cover, and the dialer as another host.
func TestHostsThatReadTwoWays(t *testing.T) {
	n := &network{server: httptest.NewServer(http.HandlerFunc(echo))}
	c := n.client(t, Options{})
	for _, target := range []string{"http://[2001:db8::1%25.a.test]/", "http://ap\u0130.test/", "http://b\u3002c.a.test/"} {
		for _, address := range []string{target, "http://a.test/?to=" + url.QueryEscape(target)} {
			if result, err := c.Do(t.Context(), abi.FetchRequest{URL: address}, policy(false)); !errors.As(err, new(*egress.Refused)) {
				t.Errorf("%s: got %q, %v", address, result.Body, err)
			}
		}
	}
}

func TestSwitchingProtocolsDoesNotOutlastTheTimeLimit(t *testing.T) {
	const patience = 5 * time.Second
	n := &network{server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		_, _ = fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n")
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = conn.Read(make([]byte, 1))
	}))}
	hasty, start := policy(false), time.Now()
	hasty.Timeout = time.Second
	if _, err := n.client(t, Options{}).Do(t.Context(), abi.FetchRequest{URL: "http://a.test/"}, hasty); err == nil || time.Since(start) >= patience {
		t.Errorf("got %v after %s", err, time.Since(start))
	}
}

func TestARedirectedHeadLeavesItsBodyBehind(t *testing.T) {
	n := &network{server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "a.test" && r.ContentLength != 0 {
			t.Errorf("%s got the body", r.Host)
		}
		echo(w, r)
	}))}
	request := abi.FetchRequest{Method: http.MethodHead, URL: "http://a.test/?to=http://b.test/", Body: []byte("secret")}
	if result, err := n.client(t, Options{}).Do(t.Context(), request, policy(false)); result.Status != http.StatusOK {
		t.Errorf("got %d, %v", result.Status, err)
	}
}
