// Package tcp connects a plugin to a server, through the host and under the plugin's tcp grants.
//
//	config.DialFunc = dialer.DialContext    // pgx
//	config.LookupFunc = dialer.LookupHost
//	options.Dialer = dialer.DialContext     // go-redis
package tcp

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Dialer makes connections that last until the pass ends, at the latest.
type Dialer struct {
	// TLS, if set, has the host do TLS from the first byte. That is faster than crypto/tls in a guest, which also has
	// no root certificates.
	TLS *abi.TLSOptions

	host bridge.Host
}

// NewDialer returns one for a phase.
func NewDialer[P any](g *sdk.Group[P]) *Dialer { return &Dialer{host: bridge.HostOf(g)} }

// DialContext is that of a [net.Dialer]. The host resolves the name. The plugin's other goroutines wait meanwhile.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	c := &conn{host: d.host, remote: hostPort(address)}
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, c.failure("dial", net.UnknownNetworkError(network))
	}
	if err := ctx.Err(); err != nil {
		return nil, c.failure("dial", err)
	}
	open := abi.TCPOpenRequest{Address: address, TLS: d.TLS}
	if deadline, has := ctx.Deadline(); has {
		open.TimeoutMillis = millis(time.Until(deadline))
	}
	request, _ := json.Marshal(open) // a plain struct
	result, err := bridge.Ask(d.host, bridge.Import{Name: abi.ImportTCPOpen, Linked: importOpen}, request)
	if err != nil {
		return nil, c.failure("dial", err)
	}
	c.id = result.Get("connection").Int()
	return c, nil
}

// LookupHost returns the name as it is, for a library that would resolve it before it dials. A grant is for the name.
func (*Dialer) LookupHost(_ context.Context, host string) ([]string, error) {
	return []string{host}, nil
}

// millis is at least 1, since the host takes 0 for no timeout.
func millis(d time.Duration) int64 { return max(d.Milliseconds()+1, 1) }

// hostPort is a [net.Addr] that has not been resolved.
type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (a hostPort) String() string { return string(a) }
