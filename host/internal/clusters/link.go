package clusters

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// remoteTimeout is how long a cluster of the fleet may take to begin an answer.
	remoteTimeout = 10 * time.Second
	// shunTime is how long calls then fail at once, so that a slow cluster takes little of the workers' time.
	shunTime = 30 * time.Second
)

var errSlow = fmt.Errorf("it did not answer within %s", remoteTimeout)

// link is the transport of a cluster of the fleet. A rotation changes it under the cache, which stays.
type link struct {
	name string
	// ctx ends when the cluster is disconnected.
	ctx context.Context

	mu        sync.Mutex
	transport http.RoundTripper
	// epoch ends at the next rotation.
	epoch     context.Context
	endEpoch  context.CancelFunc
	shunUntil time.Time
}

func (l *link) rotate(transport http.RoundTripper) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endEpoch != nil {
		l.endEpoch()
	}
	l.transport, l.shunUntil = transport, time.Time{}
	l.epoch, l.endEpoch = context.WithCancel(l.ctx)
}

// untilRotation is for a watch, which would keep the old connection open.
func (l *link) untilRotation(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	stop := context.AfterFunc(l.epoch, cancel)
	if l.epoch.Err() != nil {
		cancel()
	}
	return ctx, func() {
		stop()
		cancel()
	}
}

// trouble says why no call should be made now, or is nil.
func (l *link) trouble() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.shunUntil) {
		return fmt.Errorf("%w, so it is left alone for %s", errSlow, shunTime)
	}
	return nil
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	l.mu.Lock()
	transport := l.transport
	l.mu.Unlock()
	ctx, cancel := context.WithCancelCause(request.Context())
	stop := context.AfterFunc(l.ctx, func() { cancel(errors.New("the connection to it was lost")) })
	release := func() {
		stop()
		cancel(nil)
	}
	slow := time.AfterFunc(remoteTimeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shunUntil = time.Now().Add(shunTime)
		cancel(errSlow)
	})
	response, err := transport.RoundTrip(request.WithContext(ctx))
	slow.Stop()
	if err != nil {
		if ctx.Err() != nil && request.Context().Err() == nil {
			err = fmt.Errorf("cluster %s: %w", l.name, context.Cause(ctx))
		}
		release()
		return nil, err
	}
	response.Body = releasingBody{response.Body, release}
	return response, nil
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
