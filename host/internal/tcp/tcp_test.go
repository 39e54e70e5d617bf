package tcp

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/egress"
)

var limits = Limits{Connections: 2, Bytes: 1000, Time: time.Minute}

// withPeer runs a test on a fake network, in a bubble that fails if a goroutine is left. Since a peer reads until its
// connection is closed, so does a socket.
func withPeer(t *testing.T, peer func(net.Conn), test func(t *testing.T, s *Set)) {
	synctest.Test(t, func(t *testing.T) {
		addresses := map[string]string{"db": "203.0.113.5", "inside": "10.0.0.5", "metadata": "169.254.169.254"}
		s := NewSet(egress.Dialer{
			Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr(addresses[host])}, nil
			},
			Connect: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() {
					peer(far)
					_, _ = io.Copy(io.Discard, far)
				}()
				return near, nil
			},
		}, limits)
		defer s.Close()
		test(t, s)
	})
}

func silent(net.Conn) {}

func open(t *testing.T, s *Set) int {
	id, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: "db:5432"}, false)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestWhereANameMayResolve(t *testing.T) {
	withPeer(t, silent, func(t *testing.T, s *Set) {
		for _, c := range []struct {
			host               string
			private, isRefused bool
		}{{"db", false, false}, {"inside", false, true}, {"inside", true, false}, {"metadata", true, true}} {
			_, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: c.host + ":5432"}, c.private)
			if _, isRefused := errors.AsType[*egress.Refused](err); isRefused != c.isRefused || !isRefused && err != nil {
				t.Errorf("%+v: %v", c, err)
			}
			s.Close()
		}
	})
}

func TestAMappedServiceNeedsTheGrantThatItWouldInTheCluster(t *testing.T) {
	withPeer(t, silent, func(t *testing.T, s *Set) {
		s.dialer.ConnectTo = map[string]string{"db.shop.svc:5432": "inside:1"}
		for _, private := range []bool{true, false} {
			if _, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: "db.shop.svc:5432"}, private); (err == nil) != private {
				t.Errorf("private is %t: %v", private, err)
			}
		}
	})
}

func TestTooManyConnections(t *testing.T) {
	withPeer(t, silent, func(t *testing.T, s *Set) {
		first := open(t, s)
		open(t, s)
		if _, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: "db:5432"}, false); !errors.Is(err, ErrTooMany) {
			t.Errorf("a third: %v", err)
		}
		s.CloseOne(first)
		if again := open(t, s); again == first {
			t.Error("a closed connection's number is used again")
		}
	})
}

func TestAPeerThatNeverAnswers(t *testing.T) {
	withPeer(t, silent, func(t *testing.T, s *Set) {
		id, began := open(t, s), time.Now()
		if result, err := s.Read(t.Context(), abi.TCPReadRequest{Connection: id, Max: 1, TimeoutMillis: 40_000}); err != nil || result.EOF {
			t.Errorf("the request's own timeout: %+v, %v", result, err)
		}
		if _, err := s.Read(t.Context(), abi.TCPReadRequest{Connection: id, Max: 1}); !errors.Is(err, ErrTooSlow) || time.Since(began) != limits.Time {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
	withPeer(t, silent, func(t *testing.T, s *Set) {
		if _, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: "db:5432", TLS: &abi.TLSOptions{}}, false); !errors.Is(err, ErrTooSlow) {
			t.Errorf("in the handshake: %v", err)
		}
	})
}

func TestTheEndOfThePassInterruptsARead(t *testing.T) {
	withPeer(t, silent, func(t *testing.T, s *Set) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, err := s.Read(ctx, abi.TCPReadRequest{Connection: open(t, s), Max: 1}); err == nil || time.Since(began) != time.Second {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}

func TestAPeerThatNeverReads(t *testing.T) {
	withPeer(t, func(net.Conn) { time.Sleep(2 * time.Second) }, func(t *testing.T, s *Set) {
		write := abi.TCPWriteRequest{Connection: open(t, s), Data: []byte("x"), TimeoutMillis: 1000}
		if err := s.Write(t.Context(), write); !IsTimeout(err) {
			t.Error(err)
		}
		if err := s.Write(t.Context(), write); !errors.Is(err, ErrBadRequest) {
			t.Errorf("after a part may have been sent: %v", err)
		}
		time.Sleep(time.Second)
	})
}

func TestBytesAreBounded(t *testing.T) {
	for sent, wantErr := range map[int]error{900: nil, 901: ErrTooLarge, 1 << 20: ErrTooLarge} {
		peer := func(conn net.Conn) {
			_, _ = io.ReadFull(conn, make([]byte, 100))
			_, _ = conn.Write(make([]byte, sent))
			_ = conn.Close()
		}
		withPeer(t, peer, func(t *testing.T, s *Set) {
			id, received := open(t, s), 0
			err := s.Write(t.Context(), abi.TCPWriteRequest{Connection: id, Data: make([]byte, 100)})
			for result := (abi.TCPReadResult{}); err == nil && !result.EOF; received += len(result.Data) {
				result, err = s.Read(t.Context(), abi.TCPReadRequest{Connection: id, Max: 300})
			}
			if !errors.Is(err, wantErr) || received != 900 {
				t.Errorf("of %d bytes, %d: %v", sent, received, err)
			}
		})
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	bundle := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for options, want := range map[abi.TLSOptions]string{
		{CABundle: bundle}: "404 Not Found",
		{}:                 "certificate",
		{CABundle: bundle, ServerName: "other.test"}: "not other.test",
		{CABundle: "text"}:                           "holds no PEM",
	} {
		s := NewSet(egress.Dialer{}, limits)
		var result abi.TCPReadResult
		id, err := s.Open(t.Context(), abi.TCPOpenRequest{Address: server.Listener.Addr().String(), TLS: &options}, true)
		if err == nil {
			err = s.Write(t.Context(), abi.TCPWriteRequest{Connection: id, Data: []byte("GET / HTTP/1.0\r\n\r\n")})
		}
		if err == nil {
			result, err = s.Read(t.Context(), abi.TCPReadRequest{Connection: id, Max: 100})
		}
		if got := fmt.Sprint(string(result.Data), err); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
		s.Close()
	}
}
