package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/tcp"
)

// connections are the plugin's in this pass.
func (p *Phase) connections() *tcp.Set {
	if p.usage.connections == nil {
		p.usage.connections = tcp.NewSet(p.plugin.Dialer, p.plugin.Limits.TCP)
	}
	return p.usage.connections
}

func (p *Phase) tcpOpen(ctx context.Context, request abi.TCPOpenRequest) (json.RawMessage, error) {
	p.pass.MetSecrets = true
	host, port, err := net.SplitHostPort(request.Address)
	if _, notNumber := strconv.ParseUint(port, 10, 16); err != nil || notNumber != nil || host == "" || strings.ContainsAny(host, "@/") {
		return nil, badRequest("the address is not host:port, such as db.example.com:5432") // it may be a URL with a password
	}
	if err := egress.CheckHost(host); err != nil {
		return nil, err
	}
	private, err := p.plugin.Grants.TCP(host, port, p.tenant())
	if err != nil {
		return nil, err
	}
	if err := p.checkSend("opens no connection"); err != nil {
		return nil, err
	}
	id, err := p.connections().Open(ctx, request, private)
	if err != nil {
		return nil, p.explainTCP(err)
	}
	return json.Marshal(abi.Connection{Connection: id})
}

func (p *Phase) tcpWrite(ctx context.Context, request abi.TCPWriteRequest) (json.RawMessage, error) {
	return empty, p.explainTCP(p.connections().Write(ctx, request))
}

func (p *Phase) tcpRead(ctx context.Context, request abi.TCPReadRequest) (json.RawMessage, error) {
	result, err := p.connections().Read(ctx, request)
	if err != nil {
		return nil, p.explainTCP(err)
	}
	return json.Marshal(result)
}

func (p *Phase) tcpClose(_ context.Context, request abi.Connection) (json.RawMessage, error) {
	p.connections().CloseOne(request.Connection)
	return empty, nil
}

// explainTCP names the limit that a call has met.
func (p *Phase) explainTCP(err error) error {
	overLimit := func(reason metav1.StatusReason, name string, limit any) error {
		return &abi.Error{Reason: string(reason), Message: fmt.Sprintf("%v (the limit is %v, in spec.limits.%s)", err, limit, name)}
	}
	switch limits := p.plugin.Limits.TCP; {
	case errors.Is(err, tcp.ErrBadRequest):
		return badRequest("%v", err)
	case errors.Is(err, tcp.ErrTooMany):
		return overLimit(metav1.StatusReasonTooManyRequests, "tcpConnections", limits.Connections)
	case errors.Is(err, tcp.ErrTooLarge):
		return overLimit(metav1.StatusReasonRequestEntityTooLarge, "tcpBytes", sandbox.Size(limits.Bytes))
	case errors.Is(err, tcp.ErrTooSlow):
		return overLimit(metav1.StatusReasonTimeout, "tcpTimeout", limits.Time)
	case tcp.IsTimeout(err):
		return &abi.Error{Reason: string(metav1.StatusReasonTimeout), Message: err.Error()}
	}
	return err
}
