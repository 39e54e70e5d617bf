// Package webhook is the server that the API server calls for admission and conversion. Every replica runs it. It finds the
// plan for each request in the catalog, and has package review answer.
//
// Its one lock, that of the plans, is never held during a call that can block.
package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/review"
	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

const (
	// maxBody has room for a list of objects to convert, and for an old and a new object of the largest size.
	maxBody = 64 << 20
	// answerTime lets the user see the host's error, and not the API server's timeout.
	answerTime = (registrar.TimeoutSeconds - 1) * time.Second
	// quietTime is how long a busy server that is stopping asks its clients to close their connections.
	quietTime = 250 * time.Millisecond
)

// Options configure a [Server].
type Options struct {
	Catalog *catalog.Catalog
	Plugins *typed.Plugins
	Records *typed.ProviderTypes
	// Connected is closed once those have been read.
	Connected <-chan struct{}
	// Reviewer lacks its Regressed.
	Reviewer review.Reviewer
	Log      logr.Logger
}

// Server is safe for concurrent use.
type Server struct {
	options  Options
	http     *http.Server
	listener net.Listener
	plans    plans
	// lastRequest is in Unix nanoseconds.
	lastRequest atomic.Int64
	isStopping  atomic.Bool
	hasLoaded   atomic.Bool
}

// New returns a server that does not listen yet.
func New(options Options) *Server {
	s := &Server{options: options}
	s.options.Reviewer.Regressed = s.reportCrash
	mux := http.NewServeMux()
	for _, stage := range []abi.Stage{abi.StageMutate, abi.StageValidate} {
		admit := s.handler(func(r *http.Request, body []byte) (any, error) {
			return s.admit(r.Context(), route{stage, r.PathValue("plugin"), r.PathValue("provider")}, body)
		})
		mux.Handle(fmt.Sprintf("POST /%s/{plugin}", stage), admit)
		mux.Handle(fmt.Sprintf("POST /%s/{plugin}/{provider}", stage), admit)
	}
	mux.Handle("POST /convert/{plugin}", s.handler(func(r *http.Request, body []byte) (any, error) {
		return s.convert(r.Context(), r.PathValue("plugin"), body)
	}))
	mux.Handle("POST "+registrar.ProbePath, s.handler(func(_ *http.Request, body []byte) (any, error) { return answerProbe(body) }))
	s.http = &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       answerTime,
		IdleTimeout:       5 * time.Minute, // longer than the API server's, so that it is never the host that closes
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(options.Log.V(1)), slog.LevelInfo),
		Protocols:         &http.Protocols{},
	}
	s.http.Protocols.SetHTTP1(true) // HTTP/2 would put all requests on one replica
	return s
}

// unavailable is a request that no phase could be asked about. The webhook's failure policy says what becomes of it.
type unavailable struct{ error }

// handler takes any other error of answer's for a review that cannot be read.
func (s *Server) handler(answer func(r *http.Request, body []byte) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.lastRequest.Store(time.Now().UnixNano())
		ctx, cancel := context.WithTimeoutCause(r.Context(), answerTime, fmt.Errorf("there was no answer within %s", answerTime))
		defer cancel()
		var response any
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err == nil {
			response, err = answer(r.WithContext(ctx), body)
		}
		if s.isStopping.Load() {
			w.Header().Set("Connection", "close")
		}
		if _, is := errors.AsType[unavailable](err); is {
			http.Error(w, err.Error(), http.StatusInternalServerError) // the one code whose text the API server passes on
			return
		}
		if err != nil {
			http.Error(w, "the review cannot be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(response) // the API server reports a broken connection
	})
}

// Start serves in the background until the server is stopped.
func (s *Server) Start(listener net.Listener, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) {
	s.listener = listener
	s.http.TLSConfig = &tls.Config{GetCertificate: certificate, MinVersion: tls.VersionTLS12}
	go func() {
		if err := s.http.ServeTLS(listener, "", ""); !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
			s.options.Log.Error(err, "The webhook server has failed")
		}
	}()
}

// Stop lets the running requests finish until ctx ends. It may be called again, and if the server was never started.
func (s *Server) Stop(ctx context.Context) {
	if s.listener == nil {
		return
	}
	// A request that meets a connection as it is closed fails, and the API server does not send it again. So first new
	// connections are turned away, and then each busy one is closed by its client.
	_ = s.listener.Close()
	if !s.isStopping.Swap(true) && time.Since(time.Unix(0, s.lastRequest.Load())) < time.Second {
		time.Sleep(quietTime)
	}
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close()
}
