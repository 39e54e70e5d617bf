package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/egress"
)

const (
	answerTimeout = 15 * time.Second
	pullTimeout   = 5 * time.Minute

	bundleSuffix = ".sigstore.json"
)

// Puller gets modules from registries and web servers, and keeps them for when those are down. It names a module by
// its pin: an OCI reference with the manifest's digest, or a URL with no query, # and the module's.
type Puller struct {
	Policy Policy
	// CacheDir may be empty.
	CacheDir string
	// Credentials is asked only when a registry is.
	Credentials func(ctx context.Context, secret v1alpha1.SecretReference, repository string) (credentials.Store, error)
	Log         logr.Logger
}

// Request is for one module.
type Request struct {
	// Home is the plugin's place in the cache.
	Home string
	Pin  string
	// Source says how to connect. The pin may be of an earlier one.
	Source       v1alpha1.Source
	Verification *v1alpha1.Verification
	HasServed    bool
	MaxSize      int64
}

// NameOf is what messages call a source.
func NameOf(s v1alpha1.Source) string {
	if s.OCI != nil {
		return strings.TrimPrefix(s.OCI.Reference, ociScheme)
	}
	name, _, _ := strings.Cut(s.HTTPS.URL, "?") // the query may be a token
	return name
}

// WithoutQuery takes the query out of a pin of the first release, which kept it.
func WithoutQuery(pin string) string {
	address, sum, _ := strings.Cut(pin, "#")
	if name, _, hasQuery := strings.Cut(address, "?"); hasQuery {
		return name + "#" + sum
	}
	return pin
}

// queryFor returns the query of a source, with its question mark, if a pin's location is on the same server.
func queryFor(location string, s v1alpha1.Source) string {
	if s.HTTPS == nil {
		return ""
	}
	source, err := url.Parse(s.HTTPS.URL)
	if err != nil || source.RawQuery == "" || !strings.HasPrefix(location, source.Scheme+"://"+source.Host+"/") {
		return ""
	}
	return "?" + source.RawQuery
}

// IsPolled reports whether what a source holds can change.
func IsPolled(s v1alpha1.Source) bool { return s.OCI != nil && !strings.Contains(s.OCI.Reference, "@") }

// IsPinOf reports whether a polled source has had a pin.
func IsPinOf(s v1alpha1.Source, pin string) bool { return strings.HasPrefix(pin, NameOf(s)+"@") }

// Pin returns that of the module which a source holds now.
func (p *Puller) Pin(ctx context.Context, s v1alpha1.Source) (string, error) {
	if s.OCI == nil {
		return NameOf(s) + "#" + s.HTTPS.Digest, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reference := s.OCI.Reference
	if !IsPolled(s) {
		s = v1alpha1.Source{} // no request is made, so the Secret need not be there
	}
	repository, err := p.open(ctx, s, reference)
	if err != nil {
		return "", err
	}
	return repository.Pin(ctx)
}

var urlQuery = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)

// queryless hides the token in the URL of a registry's storage.
type queryless struct{ error }

func (q queryless) Error() string { return urlQuery.ReplaceAllString(q.error.Error(), "$1") }
func (q queryless) Unwrap() error { return q.error }

// Explain makes a failure fit to be shown, with the likely cure, given what the settings are called.
func Explain(err error, ca, plainHTTP, login string) error {
	if err == nil {
		return nil
	}
	err = queryless{err}
	refused, _ := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("%w; a private CA goes into %s", err, ca)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w; a registry with no TLS needs %s", err, plainHTTP)
	case errors.Is(err, auth.ErrBasicCredentialNotFound), refused != nil && (refused.StatusCode == 401 || refused.StatusCode == 403):
		return fmt.Errorf("%w; check %s", err, login)
	}
	return err
}

// NewClient returns one that trusts a bundle besides the system's roots.
func NewClient(caBundle string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout, transport.IdleConnTimeout = answerTimeout, time.Second
	transport.DialContext = (&net.Dialer{Timeout: egress.DialTimeout, Control: egress.NoLinkLocal}).DialContext
	if caBundle != "" {
		roots := egress.Roots(caBundle)
		if roots == nil {
			return nil, refuse(reasonInvalid, "the CA bundle holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport}, nil
}

func (p *Puller) open(ctx context.Context, s v1alpha1.Source, reference string) (*Repository, error) {
	ref, _, err := parseReference(reference)
	if err != nil {
		return nil, err
	}
	if err := p.Policy.allow(ref.Registry + "/" + ref.Repository); err != nil {
		return nil, err
	}
	client, err := NewClient(s.CABundle)
	if err != nil {
		return nil, err
	}
	store := credentials.NewMemoryStore()
	if s.OCI != nil && s.OCI.PullSecret.Name != "" {
		store, err = p.Credentials(ctx, s.OCI.PullSecret, ref.Registry+"/"+ref.Repository)
		if err != nil {
			return nil, err
		}
	}
	return Open(reference, client, store, s.OCI != nil && s.OCI.PlainHTTP)
}

// pulled is a module with all that it takes to check it again.
type pulled struct {
	Manifest   []byte      `json:"manifest,omitempty"`
	Signatures []signature `json:"signatures,omitempty"`
	module     []byte
}

// pin is one that has been taken apart.
type pin struct {
	location string
	// subject is what is signed: the manifest, or on a web server the module.
	subject digest.Digest
	isOCI   bool
}

func parsePin(text string) (pin, error) {
	if address, sum, found := strings.Cut(text, "#"); found && digest.Digest(sum).Validate() == nil {
		return pin{address, digest.Digest(sum), false}, nil
	}
	ref, _, err := parseReference(text)
	if err != nil {
		return pin{}, err
	}
	subject, err := ref.Digest()
	return pin{ref.Registry + "/" + ref.Repository, subject, true}, err
}

// Pull returns a module that the policy and the request's verification admit, from the cache if it can.
func (p *Puller) Pull(ctx context.Context, r Request) ([]byte, error) {
	r.Pin = WithoutQuery(r.Pin)
	at, err := parsePin(r.Pin)
	if err != nil {
		return nil, err
	}
	if err := p.Policy.allow(at.location); err != nil {
		return nil, err
	}
	demanded, err := p.Policy.demanded(r.Verification, r.HasServed)
	if err != nil {
		return nil, err
	}
	var cachedErr error
	if cached := p.readCache(r, at); cached != nil {
		cachedErr = verifyAll(demanded, at.subject, cached.Signatures)
		if cachedErr == nil {
			return cached.module, nil
		}
	}

	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	fetch := p.fetchURL
	if at.isOCI {
		fetch = p.fetchOCI
	}
	got, err := fetch(ctx, r, at, demanded)
	if err == nil {
		err = got.isIntact(at)
	}
	if cachedErr != nil && err != nil && ReasonOf(err) == ReasonPullFailed {
		err = cachedErr
	}
	if err != nil {
		return nil, err
	}
	if err := p.writeCache(r, got); err != nil {
		p.Log.Error(err, "Cannot keep a pulled module; a restart will need its source")
	}
	return got.module, nil
}

func (got *pulled) isIntact(at pin) error {
	want := at.subject
	if at.isOCI {
		layer, err := moduleLayer(got.Manifest)
		if err != nil {
			return err
		}
		want = layer.Digest
		if at.subject.Algorithm().FromBytes(got.Manifest) != at.subject {
			return refuse(reasonDigest, "its manifest does not have digest %s", at.subject)
		}
	}
	if sum := want.Algorithm().FromBytes(got.module); sum != want {
		return refuse(reasonDigest, "the module has digest %s, not %s", sum, want)
	}
	return nil
}

func tooLarge(limit int64) error {
	return refuse(reasonInvalid, "it is over the limit of %d bytes in spec.limits.moduleSize", limit)
}

// fetchOCI checks the signatures first, so that a refused module is not downloaded at each try.
func (p *Puller) fetchOCI(ctx context.Context, r Request, at pin, demanded []*signers) (got *pulled, _ error) {
	repository, err := p.open(ctx, r.Source, r.Pin)
	if err != nil {
		return nil, err
	}
	got = &pulled{}
	_, got.Manifest, err = repository.manifest(ctx, at.subject.String())
	if err != nil {
		return nil, err
	}
	layer, err := moduleLayer(got.Manifest)
	if err != nil {
		return nil, err
	}
	if layer.Size > r.MaxSize {
		return nil, tooLarge(r.MaxSize)
	}
	if len(demanded) > 0 {
		got.Signatures, err = repository.signatures(ctx, at.subject)
		if err != nil {
			return nil, fmt.Errorf("looking for its signatures: %w", err)
		}
	}
	if err := verifyAll(demanded, at.subject, got.Signatures); err != nil {
		return nil, err
	}
	got.module, err = repository.blob(ctx, layer)
	return got, err
}

var errNotFound = errors.New("404 Not Found")

func (p *Puller) fetchURL(ctx context.Context, r Request, at pin, demanded []*signers) (got *pulled, _ error) {
	client, err := NewClient(r.Source.CABundle)
	if err != nil {
		return nil, err
	}
	got = &pulled{}
	query := queryFor(at.location, r.Source)
	if len(demanded) > 0 {
		if text, err := download(ctx, client, at.location+bundleSuffix+query, maxMetadata); err == nil {
			got.Signatures = []signature{{Bundle: text}}
		} else if !errors.Is(err, errNotFound) {
			return nil, fmt.Errorf("getting its %s: %w", bundleSuffix, err)
		}
	}
	if err := verifyAll(demanded, at.subject, got.Signatures); err != nil {
		return nil, err
	}
	got.module, err = download(ctx, client, at.location+query, r.MaxSize)
	return got, err
}

func download(ctx context.Context, client *http.Client, address string, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, &Refusal{reasonInvalid, err}
	}
	response, err := client.Do(request)
	if failure, hasURL := errors.AsType[*url.Error](err); hasURL {
		return nil, failure.Err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return nil, errNotFound
	default:
		return nil, errors.New(response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}
