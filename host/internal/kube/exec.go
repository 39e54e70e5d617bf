package kube

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/stagehost/stagehost/api/abi"
)

// ErrTooMuchOutput ends a command's stream, but perhaps not the command.
var ErrTooMuchOutput = errors.New("the command has too much output")

// Exec runs a command in a Pod. maxOutput is for both streams together.
func (c Client) Exec(ctx context.Context, pod Ref, request abi.ExecRequest, maxOutput int64) (result abi.ExecResult, _ error) {
	if c.connection.cluster != "" { // the executor would dial by itself, past the fleet's transport and its guard
		return result, Errorf(metav1.StatusReasonMethodNotAllowed, "kube_exec reaches only the host's own cluster; run a Job in cluster %s", c.connection.cluster)
	}
	executor, err := c.executor(pod, request)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output := &execOutput{room: maxOutput, cancel: cancel}
	streams := remotecommand.StreamOptions{Stdout: execStream{output, &output.stdout}, Stderr: execStream{output, &output.stderr}}
	if len(request.Stdin) > 0 {
		streams.Stdin = bytes.NewReader(request.Stdin)
	}
	err = executor.StreamWithContext(ctx, streams)
	if cause := context.Cause(ctx); errors.Is(cause, ErrTooMuchOutput) {
		return result, cause
	}
	if exit, hasExited := errors.AsType[exec.CodeExitError](err); hasExited {
		result.ExitCode, err = exit.Code, nil
	}
	if refusal, isRefused := errors.AsType[*httpstream.UpgradeFailureError](err); isRefused {
		err = refusal.Cause
	}
	output.mu.Lock()
	defer output.mu.Unlock()
	result.Stdout, result.Stderr = slices.Clone(output.stdout), slices.Clone(output.stderr)
	return result, err
}

// executor speaks only WebSocket. client-go's SPDY drops the reason of a refusal, and ignores the context in its handshake.
func (c Client) executor(pod Ref, request abi.ExecRequest) (remotecommand.Executor, error) {
	address := c.request(http.MethodGet, pod.Resource, pod.Key).SubResource("exec").Param("stdout", "true").Param("stderr", "true")
	if request.Container != "" {
		address.Param("container", request.Container)
	}
	if len(request.Stdin) > 0 {
		address.Param("stdin", "true")
	}
	for _, word := range request.Command {
		address.Param("command", word)
	}
	if err := address.Error(); err != nil {
		return nil, err
	}
	config := c.connection.Config()
	if c.identity != Host {
		config.Impersonate = rest.ImpersonationConfig{UserName: c.identity.user()}
	}
	return remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.URL().String())
}

// execOutput is written by the executor's goroutines, which may outlive a cancelled call.
type execOutput struct {
	cancel context.CancelCauseFunc

	mu             sync.Mutex
	room           int64
	stdout, stderr []byte
}

type execStream struct {
	output *execOutput
	into   *[]byte
}

func (s execStream) Write(data []byte) (int, error) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.output.room -= int64(len(data))
	if s.output.room < 0 {
		s.output.cancel(ErrTooMuchOutput)
		return 0, ErrTooMuchOutput
	}
	*s.into = append(*s.into, data...)
	return len(data), nil
}
