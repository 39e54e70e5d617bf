package hostcall

import (
	"context"
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

func (p *Phase) metric(_ context.Context, request abi.MetricRequest) (json.RawMessage, error) {
	if request.Type == abi.MetricGauge && pipeline.IsReview(p.stage) {
		return nil, forbidden("the %s stage may set no gauge, since the object may never be stored; move the call to a status phase", p.stage)
	}
	if err := metrics.Check(request); err != nil {
		return nil, badRequest("%v", err)
	}
	if p.pass.DryRun {
		return empty, nil
	}
	object := metrics.Object{Type: p.pass.Type, Cluster: p.pass.Cluster, Key: p.pass.Object.Key()}
	err := metrics.OfPlugins.Record(p.plugin.Name, p.plugin.Limits.MetricSeries, object, request)
	switch {
	case errors.Is(err, metrics.ErrTooManySeries):
		return nil, &abi.Error{Reason: string(metav1.StatusReasonTooManyRequests), Message: err.Error()}
	case err != nil:
		return nil, &abi.Error{Reason: abi.ReasonConflict, Message: err.Error()}
	}
	return empty, nil
}
