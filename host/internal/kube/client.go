// Package kube makes requests to one API server, each as an explicit [Identity], and finds out which kinds it serves.
// Objects are kept as the JSON that the server sent, since that is what guests consume.
//
// It caches no object, calls only package budget, and holds no lock during a request.
package kube

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/stagehost/stagehost/host/internal/budget"
)

const requestTimeout = 30 * time.Second

// Connection reaches one cluster. It is safe for concurrent use.
type Connection struct {
	config  *rest.Config
	rest    *rest.RESTClient
	cluster string
}

// Connect returns a connection. cluster is the name that it has in the fleet, or empty for the host's own. What a
// cluster of the fleet replies counts against the budget while it is read.
func Connect(config *rest.Config, cluster string, memory *budget.Budget) (*Connection, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0 // it would cut watches short

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"}) // to decode errors
	untyped := rest.CopyConfig(config)
	untyped.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	if cluster != "" {
		account := memory.Required()
		untyped.Wrap(func(next http.RoundTripper) http.RoundTripper { return replyLimiter{next, cluster, account} })
	}
	client, err := rest.UnversionedRESTClientFor(untyped)
	if err != nil {
		return nil, err
	}
	return &Connection{config: config, rest: client, cluster: cluster}, nil
}

// Cluster is the name of the cluster in the fleet, or empty for the host's own.
func (c *Connection) Cluster() string { return c.cluster }

// Config reaches the same cluster, through any rotation.
func (c *Connection) Config() *rest.Config { return rest.CopyConfig(c.config) }

// IsReady asks the API server whether it and its etcd are up. One that refuses to say is at least there.
func (c *Connection) IsReady(ctx context.Context) bool {
	_, err := send(ctx, c.rest.Get().AbsPath("/readyz").MaxRetries(0))
	return !IsOutage(err)
}

// As returns a client. A cluster of the fleet has none of the host's ServiceAccounts, so there it is always [Host].
func (c *Connection) As(identity Identity) Client {
	if !identity.isSet {
		panic("a request needs an identity")
	}
	if c.cluster != "" {
		identity = Host
	}
	return Client{connection: c, identity: identity}
}

// Client makes requests as one identity.
type Client struct {
	connection *Connection
	identity   Identity
	dryRun     bool
}

// Identity is whom the client acts as.
func (c Client) Identity() Identity { return c.identity }

// DryRun returns a client whose writes the API server checks but does not store.
func (c Client) DryRun() Client {
	c.dryRun = true
	return c
}

func apiPath(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

// request addresses an object, or with no name a collection. client-go refuses names that would change the path.
func (c Client) request(verb string, resource Resource, key types.NamespacedName) *rest.Request {
	request := c.connection.rest.Verb(verb).
		AbsPath(apiPath(resource.Group, resource.Version)).
		NamespaceIfScoped(key.Namespace, key.Namespace != "").
		Resource(resource.Plural)
	if key.Name != "" {
		request.Name(key.Name)
	}
	if c.identity != Host {
		// With this set, client-go leaves out the host's own --as-group, which would lend the account its rights.
		request.SetHeader(transport.ImpersonateUserHeader, c.identity.user())
	}
	return request
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func sendForObject(ctx context.Context, resource Resource, request *rest.Request) (*Object, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	return ParseObject(resource, body)
}
