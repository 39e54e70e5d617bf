// Package fetch is the HTTP client behind http_fetch. It checks every hop of a request, down to the address dialled.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/egress"
)

const maxRedirects = 10

var (
	// portableHeaders may follow a redirect to another origin. Any other could be a credential.
	portableHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Range", "User-Agent"}
	// hostHeaders belong to the connection, which is the host's.
	hostHeaders = []string{"Host", "Connection", "Upgrade", "Transfer-Encoding", "Content-Length", "Proxy-Authorization", "Proxy-Connection"}
)

// Options configure a [Client]. The zero value uses the system's settings.
type Options struct {
	// Proxy overrides the environment's.
	Proxy string
	// CABundle is PEM, trusted besides the system's roots.
	CABundle string
	// ClientCertificate is asked for at each handshake that wants one.
	ClientCertificate func(ctx context.Context) (*tls.Certificate, error)

	Dialer egress.Dialer
}

// Policy is what one request may do.
type Policy struct {
	// Allow checks a URL against the grants, and reports whether its host may have a private address.
	Allow   func(*url.URL) (named bool, err error)
	MaxBody int64
	Timeout time.Duration
}

// The errors that callers tell apart, besides [egress.Refused] and those of [Policy.Allow].
var (
	ErrBadRequest = errors.New("bad request")
	ErrTooLarge   = errors.New("the body is too large")
)

// Client is one plugin's HTTP client. It is safe for concurrent use. Idle connections close by themselves.
type Client struct {
	options Options
	proxy   func(*http.Request) (*url.URL, error)
	roots   *x509.CertPool

	mu         sync.Mutex
	transports map[route]*http.Transport
}

// route keeps apart the connections that were made under different rights.
type route struct{ named, proxied, anonymous bool }

// New returns a client.
func New(options Options) (*Client, error) {
	c := &Client{options: options, proxy: http.ProxyFromEnvironment, transports: map[route]*http.Transport{}}
	if options.Proxy != "" {
		proxy, err := url.Parse(options.Proxy)
		if err != nil || proxy.Host == "" {
			return nil, errors.New("proxy is not a URL such as http://proxy.example.com:3128")
		}
		c.proxy = http.ProxyURL(proxy)
	}
	if options.CABundle != "" {
		c.roots = egress.Roots(options.CABundle)
		if c.roots == nil {
			return nil, errors.New("caBundle holds no PEM certificate")
		}
	}
	return c, nil
}

// Do sends a request and follows its redirects. Its errors leave out the URL's query, which may hold a token.
func (c *Client) Do(ctx context.Context, request abi.FetchRequest, policy Policy) (abi.FetchResult, error) {
	ctx, cancel := context.WithTimeout(ctx, policy.Timeout)
	defer cancel()
	h, err := firstHop(request, policy)
	if err != nil {
		return abi.FetchResult{}, err
	}
	for range maxRedirects + 1 {
		result, err := c.send(ctx, h, policy)
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			err = fmt.Errorf("%w; a private CA goes into the Plugin's spec.http.caBundle", err)
		}
		if err != nil {
			return result, fmt.Errorf("%s %s://%s%s: %w", h.method, h.url.Scheme, h.url.Host, h.url.EscapedPath(), err)
		}
		if request.NoRedirects || !h.follow(result) {
			return result, nil
		}
	}
	return abi.FetchResult{}, fmt.Errorf("%s redirected more than %d times", h.url.Host, maxRedirects)
}

type hop struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// anonymous is set once a redirect has left the first origin.
	anonymous bool
}

func firstHop(request abi.FetchRequest, policy Policy) (*hop, error) {
	h := &hop{method: strings.ToUpper(cmp.Or(request.Method, http.MethodGet)), header: http.Header{"User-Agent": {"stagehost"}}, body: request.Body}
	var err error
	h.url, err = url.Parse(request.URL)
	if err != nil || h.url.Host == "" || h.url.Scheme != "http" && h.url.Scheme != "https" {
		return nil, fmt.Errorf("%w: url must be an absolute http or https URL", ErrBadRequest)
	}
	if h.method == http.MethodConnect {
		return nil, fmt.Errorf("%w: method CONNECT is not allowed", ErrBadRequest)
	}
	if int64(len(h.body)) > policy.MaxBody {
		return nil, ErrTooLarge
	}
	for name, values := range request.Headers {
		name = http.CanonicalHeaderKey(name)
		if !slices.Contains(hostHeaders, name) {
			h.header[name] = values
		}
	}
	return h, nil
}

// follow turns the hop into the next one, if the response is a redirect that can be followed safely.
func (h *hop) follow(response abi.FetchResult) bool {
	location := http.Header(response.Headers).Get("Location")
	next, err := h.url.Parse(location)
	if location == "" || err != nil {
		return false
	}
	sameOrigin := next.Scheme == h.url.Scheme && strings.EqualFold(next.Host, h.url.Host)
	switch response.Status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		if h.method != http.MethodHead {
			h.method = http.MethodGet
		}
		h.body = nil
		h.header.Del("Content-Type")
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if !sameOrigin && len(h.body) > 0 {
			return false // the body may be a credential, so the plugin decides
		}
	default:
		return false
	}
	if !sameOrigin {
		h.anonymous = true
		for name := range h.header {
			if !slices.Contains(portableHeaders, name) {
				delete(h.header, name)
			}
		}
	}
	h.url = next
	return true
}

func (c *Client) send(ctx context.Context, h *hop, policy Policy) (result abi.FetchResult, err error) {
	if err := egress.CheckHost(h.url.Host); err != nil {
		return result, err
	}
	way := route{anonymous: h.anonymous}
	way.named, err = policy.Allow(h.url)
	if err != nil {
		return result, err
	}
	request, err := http.NewRequestWithContext(ctx, h.method, h.url.String(), bytes.NewReader(h.body))
	if err != nil {
		return result, fmt.Errorf("%w: the method is not valid", ErrBadRequest)
	}
	request.Header = h.header.Clone()
	if user := h.url.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if proxy, _ := c.proxy(request); proxy != nil {
		way.proxied = true
		if err := c.options.Dialer.VetProxied(ctx, h.url.Hostname(), way.named); err != nil {
			return result, err
		}
	}

	response, err := c.transport(way).RoundTrip(request)
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusSwitchingProtocols {
		// Its body is the bare connection, which the context no longer closes.
		return result, errors.New("the server switched protocols, which is not supported")
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, policy.MaxBody+1))
	if err == nil && int64(len(body)) > policy.MaxBody {
		err = ErrTooLarge
	}
	if err != nil {
		return result, err
	}
	return abi.FetchResult{Status: response.StatusCode, Headers: response.Header, Body: body}, nil
}

func (c *Client) transport(way route) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t, exists := c.transports[way]; exists {
		return t
	}
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return c.options.Dialer.Dial(ctx, address, way.named)
		},
		TLSClientConfig:   &tls.Config{RootCAs: c.roots, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true, MaxIdleConns: 16, MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute,
		TLSHandshakeTimeout: egress.DialTimeout, MaxResponseHeaderBytes: 256 << 10,
	}
	if way.proxied {
		t.Proxy, t.DialContext = c.proxy, c.options.Dialer.DialUnchecked
	}
	if c.options.ClientCertificate != nil && !way.anonymous {
		t.TLSClientConfig.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return c.options.ClientCertificate(info.Context())
		}
	}
	c.transports[way] = t
	return t
}
