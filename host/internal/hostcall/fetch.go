package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

func (p *Phase) fetch(ctx context.Context, request abi.FetchRequest) (json.RawMessage, error) {
	p.pass.MetSecrets = true
	isWrite := request.Method != "" && !strings.EqualFold(request.Method, http.MethodGet)
	if isWrite && pipeline.IsReview(p.stage) {
		return nil, forbidden("the %s stage may send only GET requests; move the call to a normal phase", p.stage)
	}
	if isWrite {
		if err := p.checkSend("sends only GET requests"); err != nil {
			return nil, err
		}
	}
	allow := func(u *url.URL) (bool, error) { return p.plugin.Grants.HTTP(u, p.tenant()) }
	if u, err := url.Parse(request.URL); err == nil && p.plugin.StandIn != nil {
		if _, err := allow(u); err != nil {
			return nil, err
		}
		return p.plugin.StandIn(abi.ImportHTTPFetch, request)
	}
	limits := p.plugin.Limits
	policy := fetch.Policy{Allow: allow, MaxBody: limits.HTTPBody, Timeout: limits.HTTPTimeout}
	if request.TimeoutMillis > 0 {
		policy.Timeout = min(policy.Timeout, millis(request.TimeoutMillis))
	}
	result, err := p.plugin.HTTP.Do(ctx, request, policy)
	switch {
	case errors.Is(err, fetch.ErrBadRequest):
		return nil, badRequest("%v", err)
	case errors.Is(err, fetch.ErrTooLarge):
		message := fmt.Sprintf("%v for the limit of %s in spec.limits.httpBody", err, sandbox.Size(limits.HTTPBody))
		return nil, &abi.Error{Reason: string(metav1.StatusReasonRequestEntityTooLarge), Message: message}
	case errors.Is(err, context.DeadlineExceeded) && policy.Timeout == limits.HTTPTimeout:
		return nil, fmt.Errorf("%w (the limit is %s, in spec.limits.httpTimeout)", err, limits.HTTPTimeout)
	case err != nil:
		return nil, err
	}
	return json.Marshal(result)
}
