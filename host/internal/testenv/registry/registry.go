// Package registry serves and signs modules for tests. The registry is go-containerregistry's.
package registry

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	ggcr "github.com/google/go-containerregistry/pkg/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// The credentials that a private server asks for.
const (
	User     = "reader"
	Password = "open-sesame"
)

// Server is a registry and a web server on loopback, with a CA of its own.
type Server struct {
	*httptest.Server
	// Host is host:port.
	Host, CA string
	// Down has it fail every request, Private ask for credentials (for a file, ?token=Password), and Tampering change a byte of each module.
	Down, Private, Tampering atomic.Bool
	// Files holds the []byte for each path outside the registry.
	Files sync.Map

	referrersAPI bool
}

// Start returns a server that stops with the test. Without the referrers API, which it then refuses as some proxies do,
// clients keep an index under a tag.
func Start(t *testing.T, referrersAPI bool) *Server {
	s, quiet := &Server{referrersAPI: referrersAPI}, log.New(io.Discard, "", 0)
	inner := ggcr.New(ggcr.Logger(quiet), ggcr.WithReferrersSupport(referrersAPI))
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		user, password, _ := r.BasicAuth()
		switch file, isFile := s.Files.Load(r.URL.Path); {
		case s.Down.Load():
			answer.WriteHeader(http.StatusServiceUnavailable)
		case !referrersAPI && strings.Contains(r.URL.Path, "/referrers/"):
			answer.WriteHeader(http.StatusMethodNotAllowed)
		case isFile && s.Private.Load() && r.URL.Query().Get("token") != Password:
			answer.WriteHeader(http.StatusForbidden)
		case isFile:
			_, _ = answer.Write(file.([]byte))
		case !strings.HasPrefix(r.URL.Path, "/v2/"):
			answer.WriteHeader(http.StatusNotFound)
		case s.Private.Load() && (user != User || password != Password):
			answer.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			answer.WriteHeader(http.StatusUnauthorized)
		default:
			inner.ServeHTTP(answer, r)
		}
		body := answer.Body.Bytes()
		if s.Tampering.Load() && bytes.HasPrefix(body, []byte("\x00asm")) {
			body[len(body)-1]++
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body)
	}))
	s.Config.ErrorLog = quiet
	s.StartTLS()
	t.Cleanup(s.Close)
	s.Host, s.CA = s.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	return s
}

// Repository opens that of a reference, with the credentials.
func (s *Server) Repository(reference string) (*remote.Repository, error) {
	repository, err := remote.NewRepository(reference)
	if err == nil {
		repository.SkipReferrersGC, err = true, repository.SetReferrersCapability(s.referrersAPI)
		repository.Client = &auth.Client{Client: s.Client(), Credential: auth.StaticCredential(s.Host, auth.Credential{Username: User, Password: Password})}
	}
	return repository, err
}
