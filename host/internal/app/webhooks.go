package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/record"
	"github.com/stagehost/stagehost/host/internal/webhook/certs"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

// Webhooks say where the API server calls the host.
type Webhooks struct {
	// BindAddress is empty to have the host pick one on loopback if the API server is there, and "0" for none.
	BindAddress string
	registrar.Address
	CertDir string
}

// Check says why the settings cannot work.
func (w Webhooks) Check() error {
	isRouted := w.IsSet()
	host, _, err := net.SplitHostPort(w.BindAddress)
	switch {
	case w.BindAddress == "0":
	case w.BindAddress == "" && isRouted:
		return errors.New("a webhook URL or Service needs a bind address, such as :9443")
	case w.BindAddress == "":
	case err != nil:
		return fmt.Errorf("the webhook bind address: %w", err)
	case !isRouted && (host == "" || net.ParseIP(host).IsUnspecified()):
		return errors.New("a webhook bind address on every interface needs a URL or a Service, to tell the API server where to call")
	case w.URL != "" && w.Service != "":
		return errors.New("webhooks have either a URL or a Service, not both")
	case w.Service != "" && w.Namespace == "":
		return errors.New("a webhook Service needs the host's namespace")
	case w.URL != "":
		return registrar.CheckURL(w.URL)
	}
	return nil
}

// endpoint is where the host listens. It is empty if that is nowhere.
type endpoint struct {
	listener net.Listener
	address  registrar.Address
	isGuess  bool
	certs    *certs.Keeper
}

// listen fails if the address, or the files of the certificate, cannot be used.
func listen(ctx context.Context, options Options, client kube.Client, changed func()) (e endpoint, err error) {
	w := options.Webhooks
	e.isGuess = w.BindAddress == ""
	if w.BindAddress == "0" || e.isGuess && !registrar.IsLoopback(options.Config.Host) {
		return endpoint{}, nil
	}
	e.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(w.BindAddress, "127.0.0.1:0"))
	if err != nil {
		return endpoint{}, fmt.Errorf("listening for webhooks: %w", err)
	}
	e.address = w.Address
	keeping := certs.Options{Dir: w.CertDir, Client: client, Changed: changed, Log: options.Log}
	if e.address.IsSet() { // replicas may share that address, and so must share an authority
		keeping.Namespace = cmp.Or(w.Namespace, metav1.NamespaceSystem)
	} else {
		e.address.URL = "https://" + e.listener.Addr().String()
	}
	keeping.Host = e.address.Host()
	e.certs = certs.New(keeping)
	if keeping.Dir != "" || keeping.Namespace == "" {
		if err := e.certs.Refresh(ctx); err != nil {
			_ = e.listener.Close()
			return endpoint{}, err
		}
	}
	return e, nil
}

// recordCrashes keeps few, since whoever may write an object can have a request crash again and again.
func recordCrashes(store *record.Store) func(record.Entry) {
	if store == nil {
		return nil
	}
	limiter := rate.NewLimiter(rate.Every(10*time.Second), 5)
	return func(entry record.Entry) {
		if limiter.Allow() {
			store.Keep(entry)
		}
	}
}
