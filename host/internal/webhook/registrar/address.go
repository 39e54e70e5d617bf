package registrar

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/stagehost/stagehost/api/abi"
)

// servicePort is that of the chart's Service.
const servicePort = 443

// errNoAddress is why a host with no flags cannot be reached.
var errNoAddress = errors.New("the API server has no way to reach the host; run that with --webhook-bind-address and --webhook-url, " +
	"or with the chart's Service")

// Address is where the API server calls the host. At most one of URL and Service is set.
type Address struct {
	URL     string
	Service string
	// Namespace is the host's own, or empty.
	Namespace string
}

// CheckURL says why the API server would refuse a URL.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return fmt.Errorf("the webhook URL is %q, and must be of the form https://HOST:PORT", text)
	}
	return nil
}

// IsLoopback reports whether the address of an API server is one of this machine's.
func IsLoopback(server string) bool {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	u, err := url.Parse(server)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// IsSet is false for a host that cannot be called.
func (a Address) IsSet() bool { return a.URL != "" || a.Service != "" }

// Host is the name that the server's certificate must have.
func (a Address) Host() string {
	if u, err := url.Parse(a.URL); err == nil && a.URL != "" {
		return u.Hostname()
	}
	return a.Service + "." + a.Namespace + ".svc"
}

func (a Address) clientConfig(urlPath string, bundle []byte) admissionregistrationv1.WebhookClientConfig {
	config := admissionregistrationv1.WebhookClientConfig{CABundle: bundle}
	if a.URL != "" {
		config.URL = new(strings.TrimRight(a.URL, "/") + urlPath)
		return config
	}
	config.Service = &admissionregistrationv1.ServiceReference{Namespace: a.Namespace, Name: a.Service, Path: &urlPath, Port: new(int32(servicePort))}
	return config
}

// pathOf is where a provider's stage is served. The request names the kind.
func pathOf(stage abi.Stage, plugin, provider string) string {
	return path.Join("/", string(stage), plugin, provider)
}
