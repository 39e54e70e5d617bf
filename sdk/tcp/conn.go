package tcp

import (
	"encoding/base64"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// A guest has one thread, which a host call blocks. So a read waits in slices, and a write goes in parts. Between them
// other goroutines and timers run, and may set a deadline or close the connection.
const (
	firstWait, longestWait = 2 * time.Millisecond, 50 * time.Millisecond
	maxWrite               = 32 << 10
)

// conn is a [net.Conn].
type conn struct {
	host   bridge.Host
	id     int64
	remote hostPort

	// writing keeps the parts of one write together.
	writing sync.Mutex

	mu                          sync.Mutex
	readDeadline, writeDeadline time.Time
	isClosed                    bool
}

func (c *conn) Read(into []byte) (int, error) {
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		timeout, err := c.timeLeft(&c.readDeadline)
		if err != nil {
			return 0, c.failure("read", err)
		}
		if len(into) == 0 {
			return 0, nil
		}
		if timeout == 0 || timeout > wait.Milliseconds() {
			timeout = wait.Milliseconds()
		}
		request := strconv.AppendInt(append(c.request(timeout, 0), `,"max":`...), int64(len(into)), 10)
		result, err := bridge.Ask(c.host, bridge.Import{Name: abi.ImportTCPRead, Linked: importRead}, append(request, '}'))
		if err != nil {
			return 0, c.failure("read", err)
		}
		if encoded := result.Get("data").Str; encoded != "" {
			data, err := base64.StdEncoding.DecodeString(encoded)
			return copy(into, data), err
		}
		if result.Get("eof").Bool() {
			return 0, io.EOF
		}
		runtime.Gosched()
	}
}

func (c *conn) Write(data []byte) (written int, _ error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for {
		timeout, err := c.timeLeft(&c.writeDeadline)
		if err != nil {
			return written, c.failure("write", err)
		}
		part := data[written:min(written+maxWrite, len(data))]
		request := append(c.request(timeout, base64.StdEncoding.EncodedLen(len(part))), `,"data":"`...)
		request = append(base64.StdEncoding.AppendEncode(request, part), `"}`...)
		if _, err := bridge.Ask(c.host, bridge.Import{Name: abi.ImportTCPWrite, Linked: importWrite}, request); err != nil {
			return written, c.failure("write", err)
		}
		written += len(part)
		if written == len(data) {
			return written, nil
		}
		runtime.Gosched()
	}
}

// request begins one, by hand since encoding/json is slow in a guest.
func (c *conn) request(timeoutMillis int64, room int) []byte {
	request := append(make([]byte, 0, room+96), `{"connection":`...)
	request = append(strconv.AppendInt(request, c.id, 10), `,"timeoutMillis":`...)
	return strconv.AppendInt(request, timeoutMillis, 10)
}

// timeLeft is in milliseconds, and 0 for no deadline.
func (c *conn) timeLeft(deadline *time.Time) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return 0, net.ErrClosed
	}
	if deadline.IsZero() {
		return 0, nil
	}
	left := time.Until(*deadline)
	if left <= 0 {
		return 0, os.ErrDeadlineExceeded
	}
	return millis(left), nil
}

func (c *conn) failure(op string, err error) error {
	if sdk.ReasonOf(err) == "Timeout" {
		err = timeoutError{err}
	}
	return &net.OpError{Op: op, Net: "tcp", Addr: c.remote, Err: err}
}

// timeoutError is the host's, in the form that users of package net look for.
type timeoutError struct{ error }

func (timeoutError) Timeout() bool     { return true }
func (e timeoutError) Unwrap() []error { return []error{e.error, os.ErrDeadlineExceeded} }

func (c *conn) Close() error {
	c.mu.Lock()
	wasClosed := c.isClosed
	c.isClosed = true
	c.mu.Unlock()
	if wasClosed {
		return c.failure("close", net.ErrClosed)
	}
	_, err := bridge.Ask(c.host, bridge.Import{Name: abi.ImportTCPClose, Linked: importClose}, append(c.request(0, 0), '}'))
	return err
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDeadline = t
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = t
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return hostPort("plugin:" + strconv.FormatInt(c.id, 10)) }
func (c *conn) RemoteAddr() net.Addr { return c.remote }
