package kube

import (
	"io"
	"net/http"
	"sync"

	"github.com/stagehost/stagehost/host/internal/budget"
)

// maxReply is far above any object that etcd would store. A list or a watch has it for each object.
const maxReply = 16 << 20

// replyLimiter is the transport to a cluster that may send anything.
type replyLimiter struct {
	next    http.RoundTripper
	cluster string
	account *budget.Account
}

func (l replyLimiter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil {
		response.Body = &limitedReply{body: response.Body, limiter: l}
	}
	return response, err
}

// limitedReply may be closed while it is read.
type limitedReply struct {
	body    io.ReadCloser
	limiter replyLimiter

	mu       sync.Mutex
	held     int64
	isClosed bool
}

func (r *limitedReply) Read(into []byte) (int, error) {
	n, err := r.body.Read(into)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.isClosed:
		return 0, http.ErrBodyReadAfterClose
	case r.held+int64(n) > maxReply:
		return 0, Errorf(ReasonOverBudget, "cluster %s sent a reply or an object of over %d MiB", r.limiter.cluster, maxReply>>20)
	case !r.limiter.account.Take(int64(n)):
		return 0, OverBudget("what cluster "+r.limiter.cluster+" is sending", r.limiter.account.Share(), "read less")
	}
	r.held += int64(n)
	return n, err
}

// release says that the reader keeps nothing of what it has read so far.
func (r *limitedReply) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limiter.account.Add(-r.held)
	r.held = 0
}

func (r *limitedReply) Close() error {
	r.mu.Lock()
	r.isClosed = true
	r.mu.Unlock()
	r.release()
	return r.body.Close()
}
