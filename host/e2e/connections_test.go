package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// serveClient starts the host with the test plugin that connects to servers.
func (e *env) serveClient(limits obj, flags ...string) {
	e.Helper()
	e.slow = true
	e.settings("client", obj{"limits": limits})
	e.write("client.wasm", guest(e.T, testenv.Guest{Package: "host/internal/testenv/client"}))
	e.start(flags...)
	e.gets(plugin("client"), ready, "True")
	e.slow = false
}

func (e *env) probe(name string, spec obj) ref {
	e.Helper()
	probe := e.create(ref{"client.test/v1", "Probe", e.ns, name}, obj{"spec": spec})
	// The next test on this cluster would serve it, with no --connect-to for its address.
	e.Cleanup(func() { _ = e.cluster.Client.Delete(context.WithoutCancel(e.Context()), probe.empty()) })
	return probe
}

func (e *env) service(name string) string { return name + "." + e.ns + ".svc:6379" }

// listen serves on loopback, and returns the flag that makes it a Service. open counts the connections that the host holds.
func (e *env) listen(name string, open *atomic.Int32, serve func(net.Conn)) (flag string) {
	e.Helper()
	listener, err := (&net.ListenConfig{}).Listen(e.Context(), "tcp", "127.0.0.1:0")
	e.must(err)
	e.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			open.Add(1)
			go func() {
				serve(conn)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
				open.Add(-1)
			}()
		}
	}()
	return "--connect-to=" + e.service(name) + "=" + listener.Addr().String()
}

func TestConnectionsAndTheirGuards(t *testing.T) {
	const secret = "received-in-secret"
	e := newEnv(t)
	var open atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Answer", r.Header.Get("X-Question"))
		w.WriteHeader(http.StatusTeapot)
		_, _ = w.Write(body)
	}))
	defer web.Close()
	metricsAt := e.freeAddress()
	e.serveClient(obj{"tcpTimeout": "2s", "tcpBytes": "1Mi", "metricSeries": 5},
		"--metrics-bind-address="+metricsAt,
		"--connect-to=web."+e.ns+".svc:80="+web.Listener.Addr().String(),
		e.listen("silent", &open, func(net.Conn) {}),
		e.listen("brief", &open, func(conn net.Conn) {
			_, _ = io.WriteString(conn, secret)
			_ = conn.(*net.TCPConn).CloseWrite()
		}),
		e.listen("endless", &open, func(conn net.Conn) {
			for err := error(nil); err == nil; {
				_, err = conn.Write(bytes.Repeat([]byte(secret), 1000))
			}
		}),
	)

	for name, c := range map[string]struct{ do, address, field, want string }{
		"brief":     {"read", e.service("brief"), "status.result", fmt.Sprint(len(secret))},
		"deadline":  {"deadline", e.service("silent"), "status.result", "true true"},
		"closed":    {"close", e.service("silent"), "status.result", "true"},
		"http":      {"http", "http://web." + e.ns + ".svc/old", "status.result", "418 I'm a teapot at /new: who body"},
		"silent":    {"read", e.service("silent"), message, "~(the limit is 2s, in spec.limits.tcpTimeout)"},
		"endless":   {"read", e.service("endless"), message, "~(the limit is 1Mi, in spec.limits.tcpBytes)"},
		"neighbour": {"read", "brief.other.svc:6379", message, `~no grant to connect to brief.other.svc:6379; add {"address":`},
		"socket":    {"net.Dial", web.Listener.Addr().String(), message, "~dial with package sdk/tcp"},
		"zone":      {"time zone", "", message, `~import _ "time/tzdata"`},
	} {
		e.gets(e.probe(name, obj{"do": c.do, "address": c.address}), c.field, c.want)
	}
	e.until(func() error { return unless(open.Load() == 0, "the host holds %d connections", open.Load()) })

	file, text := e.recording("endless", 1)
	for _, part := range []string{secret, "sent-in-secret"} {
		if strings.Contains(text, part) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(part))[:12]) {
			t.Errorf("the recording has %q: %.2000s", part, text)
		}
	}
	e.cli(1, "replay", file).says("the recording withholds these bytes")
	brief := e.saved("probe.yaml", encode(ref{"client.test/v1", "Probe", e.ns, "a"}.with(obj{"spec": obj{"do": "read", "address": e.service("brief")}})))
	e.cli(1, "render", "--plugins", e.dir, brief).says("a dry run opens no connection")

	scrape := func() string {
		_, text := e.fetch("http://" + metricsAt + "/metrics")
		return text
	}
	measured := e.probe("measured", obj{"do": "metrics"})
	e.settles(measured, "status.result", "set")
	gauge := fmt.Sprintf(`client_size{name="measured",namespace=%q,plugin="client",unit="m"} 3`, e.ns)
	if text := scrape(); !strings.Contains(text, gauge) || strings.Count(text, "client_probes_total{") != 4 {
		t.Errorf("the metrics are:\n%s", text)
	}
	e.untilLogged("in spec.limits.metricSeries")
	e.untilLogged("begins with stagehost_, which is the host's")
	e.delete(measured)
	e.until(func() error {
		return unless(!strings.Contains(scrape(), "client_size"), "the gauge outlives its object")
	})
	e.remove("client.wasm")
	e.remove("client.yaml")
	e.delete(plugin("client"))
	e.until(func() error {
		return unless(!strings.Contains(scrape(), "client_probes"), "the counter outlives its plugin")
	})
}

func TestGoRedisTalksToARealServer(t *testing.T) {
	program := peer(t, "redis-server")
	e := newEnv(t)
	address := e.freeAddress()
	host, port, _ := net.SplitHostPort(address)
	server, err := testenv.Start(program, "--bind", host, "--port", port, "--save", "", "--dir", t.TempDir())
	e.must(err)
	defer server.Kill()
	e.untilPrinted(server, "Ready to accept connections")
	e.serveClient(nil, "--connect-to="+e.service("cache")+"="+address)
	e.settles(e.probe("cache", obj{"do": "redis", "address": e.service("cache")}), ready, "True", "status.result", "hello")
}
