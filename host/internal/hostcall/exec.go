package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

func (p *Phase) exec(ctx context.Context, request abi.ExecRequest) (json.RawMessage, error) {
	p.pass.MetSecrets = true
	if request.Name == "" || len(request.Command) == 0 {
		return nil, badRequest("kube_exec needs the name of a Pod, and a command")
	}
	t, err := p.locate(ctx, abi.ObjectRef{Cluster: request.Cluster, APIVersion: "v1", Kind: "Pod", Namespace: request.Namespace, Name: request.Name})
	if err != nil {
		return nil, err
	}
	t.subresource = "exec"
	if err := p.authorize(ctx, t, grant.Create); err != nil {
		return nil, err
	}
	if err := p.checkSend("runs no command"); err != nil {
		return nil, err
	}
	if p.plugin.StandIn != nil {
		request.Namespace = t.Key.Namespace
		return p.plugin.StandIn(abi.ImportKubeExec, request)
	}

	limits := p.plugin.Limits
	ctx, cancel := context.WithTimeout(ctx, limits.ExecTimeout)
	defer cancel()
	result, err := t.session.Client().Exec(ctx, t.Ref, request, limits.ExecOutput)
	overLimit := func(reason metav1.StatusReason, what, name string, limit any) error {
		const format = "the command in %s %s (the limit is %v, in spec.limits.%s), and may still be running"
		return &abi.Error{Reason: string(reason), Message: fmt.Sprintf(format, t.Ref, what, limit, name)}
	}
	switch {
	case errors.Is(err, kube.ErrTooMuchOutput):
		return nil, overLimit(metav1.StatusReasonRequestEntityTooLarge, "has too much output", "execOutput", sandbox.Size(limits.ExecOutput))
	case err != nil && ctx.Err() != nil:
		return nil, overLimit(metav1.StatusReasonTimeout, "takes too long", "execTimeout", limits.ExecTimeout)
	case err != nil:
		return nil, fmt.Errorf("running a command in %s: %w", t.Ref, err)
	}
	return json.Marshal(result)
}
