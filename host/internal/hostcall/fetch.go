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
	if isWrite && (p.pass.DryRun || p.pass.GetOnly) {
		p.pass.HeldBack = true
		return nil, &abi.Error{Reason: string(metav1.StatusReasonServiceUnavailable), Message: "a dry run sends only GET requests"}
	}
	if err := p.pass.Children.Session().CheckWrite(); isWrite && err != nil {
		return nil, err
	}
	limits := p.plugin.Limits
	result, err := p.plugin.HTTP.Do(ctx, request, fetch.Policy{
		Allow:   func(u *url.URL) (bool, error) { return p.plugin.Grants.HTTP(u, p.tenant()) },
		MaxBody: limits.HTTPBody, Timeout: limits.HTTPTimeout,
	})
	switch {
	case errors.Is(err, fetch.ErrBadRequest):
		return nil, badRequest("%v", err)
	case errors.Is(err, fetch.ErrTooLarge):
		message := fmt.Sprintf("%v for the limit of %s in spec.limits.httpBody", err, sandbox.Size(limits.HTTPBody))
		return nil, &abi.Error{Reason: string(metav1.StatusReasonRequestEntityTooLarge), Message: message}
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w (the limit is %s, in spec.limits.httpTimeout)", err, limits.HTTPTimeout)
	case err != nil:
		return nil, err
	}
	return json.Marshal(result)
}
