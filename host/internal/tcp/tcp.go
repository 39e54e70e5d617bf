// Package tcp holds the connections of one plugin in one pass, and keeps them within their limits. It calls package egress.
//
// A [Set] belongs to one pass, and holds no lock. It starts no goroutine that outlives a call.
package tcp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/egress"
)

// maxRead bounds what one read returns.
const maxRead = 256 << 10

// Limits are for one pass.
type Limits struct {
	// Connections is how many may be open at once.
	Connections int
	// Bytes counts both directions, and Time all waiting.
	Bytes int64
	Time  time.Duration
}

// The errors that callers tell apart, besides [egress.Refused].
var (
	ErrBadRequest = errors.New("bad request")
	ErrTooMany    = errors.New("too many connections are open")
	ErrTooLarge   = errors.New("the connections of this pass have carried too many bytes")
	ErrTooSlow    = errors.New("this pass has waited too long for its connections")
)

// Set is the connections. Close it at the end of the pass.
type Set struct {
	dialer egress.Dialer
	limits Limits
	open   map[int]*connection
	opened int
	// carried and waited are what has been used of the limits.
	carried int64
	waited  time.Duration
	buffer  []byte
}

type connection struct {
	net.Conn
	// socket is under any TLS. Closing it never waits for the peer.
	socket  net.Conn
	address string
}

// NewSet returns one with no connection.
func NewSet(dialer egress.Dialer, limits Limits) *Set {
	return &Set{dialer: dialer, limits: limits, open: map[int]*connection{}}
}

// Open connects to an address that the grants cover. private is whether they let it lie inside the network.
func (s *Set) Open(ctx context.Context, request abi.TCPOpenRequest, private bool) (int, error) {
	if len(s.open) >= s.limits.Connections {
		return 0, ErrTooMany
	}
	config, err := tlsConfig(request)
	if err != nil {
		return 0, err
	}
	c := &connection{address: request.Address}
	err = s.wait(request.TimeoutMillis, func(deadline time.Time) (err error) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		c.socket, err = s.dialer.Dial(ctx, request.Address, private)
		c.Conn = c.socket
		if err != nil || config == nil {
			return err
		}
		secured := tls.Client(c.socket, config)
		c.Conn = secured
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = c.socket.Close()
			return fmt.Errorf("TLS handshake: %w", err)
		}
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("connecting to %s: %w", request.Address, err)
	}
	s.opened++
	s.open[s.opened] = c
	return s.opened, nil
}

// tlsConfig is nil for a plain connection.
func tlsConfig(request abi.TCPOpenRequest) (*tls.Config, error) {
	if request.TLS == nil {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(request.Address) // the dialer reports a bad one
	config := &tls.Config{ServerName: cmp.Or(request.TLS.ServerName, host), MinVersion: tls.VersionTLS12}
	if request.TLS.CABundle == "" {
		return config, nil
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM([]byte(request.TLS.CABundle)) {
		return nil, fmt.Errorf("%w: tls.caBundle holds no PEM certificate", ErrBadRequest)
	}
	return config, nil
}

// Write sends all of the data. A failure closes the connection, since the peer may have got a part.
func (s *Set) Write(ctx context.Context, request abi.TCPWriteRequest) error {
	c, err := s.find(request.Connection)
	if err != nil {
		return err
	}
	if s.carried+int64(len(request.Data)) > s.limits.Bytes {
		s.CloseOne(request.Connection)
		return fmt.Errorf("writing to %s: %w", c.address, ErrTooLarge)
	}
	s.carried += int64(len(request.Data))
	err = s.transfer(ctx, c, request.TimeoutMillis, func() error {
		_, err := c.Write(request.Data)
		return err
	})
	if err != nil {
		s.CloseOne(request.Connection)
		return fmt.Errorf("writing to %s: %w", c.address, err)
	}
	return nil
}

// Read returns as soon as there is any data, which is valid until the next read. The request's own timeout is no error.
func (s *Set) Read(ctx context.Context, request abi.TCPReadRequest) (result abi.TCPReadResult, _ error) {
	c, err := s.find(request.Connection)
	if err != nil {
		return result, err
	}
	if request.Max <= 0 {
		return result, fmt.Errorf("%w: max must be above zero", ErrBadRequest)
	}
	// One byte more than is left tells a peer that goes on from one that has finished.
	size := min(int64(request.Max), maxRead, max(s.limits.Bytes-s.carried, 0)+1)
	if int64(len(s.buffer)) < size {
		s.buffer = make([]byte, size)
	}
	var n int
	err = s.transfer(ctx, c, request.TimeoutMillis, func() (err error) {
		n, err = c.Read(s.buffer[:size])
		return err
	})
	s.carried += int64(n)
	switch {
	case n > 0 && s.carried > s.limits.Bytes:
		err = ErrTooLarge
	case n > 0, errors.Is(err, io.EOF), errors.Is(err, os.ErrDeadlineExceeded):
		return abi.TCPReadResult{Data: s.buffer[:n], EOF: n == 0 && errors.Is(err, io.EOF)}, nil
	case err == nil:
		return abi.TCPReadResult{Data: []byte{}}, nil
	}
	s.CloseOne(request.Connection)
	return result, fmt.Errorf("reading from %s: %w", c.address, err)
}

// transfer runs a read or a write, and interrupts it when ctx ends.
func (s *Set) transfer(ctx context.Context, c *connection, timeoutMillis int64, do func() error) error {
	return s.wait(timeoutMillis, func(deadline time.Time) error {
		_ = c.SetDeadline(deadline) // do reports a broken connection
		stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
		defer stop()
		return do()
	})
}

// wait gives a call the earlier of its own deadline and the pass's, and charges the pass for the time.
func (s *Set) wait(timeoutMillis int64, do func(deadline time.Time) error) error {
	timeout := s.limits.Time - s.waited
	switch {
	case timeoutMillis < 0:
		return fmt.Errorf("%w: timeoutMillis is negative", ErrBadRequest)
	case timeout <= 0:
		return ErrTooSlow
	case timeoutMillis > 0 && timeoutMillis <= timeout.Milliseconds():
		timeout = time.Duration(timeoutMillis) * time.Millisecond
	}
	began := time.Now()
	err := do(began.Add(timeout))
	s.waited += time.Since(began)
	if IsTimeout(err) && s.waited >= s.limits.Time {
		return ErrTooSlow
	}
	return err
}

// IsTimeout reports whether a dial or a write took longer than it was given.
func IsTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

func (s *Set) find(id int) (*connection, error) {
	c := s.open[id]
	if c == nil {
		return nil, fmt.Errorf("%w: connection %d is not open", ErrBadRequest, id)
	}
	return c, nil
}

// CloseOne does nothing to a connection that is not open.
func (s *Set) CloseOne(id int) {
	if c := s.open[id]; c != nil {
		_ = c.socket.Close()
		delete(s.open, id)
	}
}

// Close closes them all.
func (s *Set) Close() {
	for id := range s.open {
		s.CloseOne(id)
	}
}
