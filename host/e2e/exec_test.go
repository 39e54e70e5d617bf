package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

// kubelet serves exec with the library that container runtimes use, and runs no real command.
type kubelet struct{ running atomic.Int32 }

func (k *kubelet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	k.running.Add(1)
	defer k.running.Add(-1)
	remotecommand.ServeExec(w, r, k, r.URL.Path, "", "", r.URL.Query()["command"], options, time.Minute, time.Minute, remotecommand.SupportedStreamingProtocols)
}

func (*kubelet) ExecInContainer(_ context.Context, path, _, _ string, command []string, in io.Reader, out, stderr io.WriteCloser, _ bool,
	_ <-chan remotecommand.TerminalSize, _ time.Duration,
) (err error) {
	input, _ := io.ReadAll(in)
	switch command[0] {
	case "echo":
		_, err = fmt.Fprint(out, path, " ", command[1:], " ", string(input))
	case "fail":
		_, _ = fmt.Fprintln(stderr, "first\nit went wrong")
		err = exec.CodeExitError{Err: errors.New("exited"), Code: 3}
	case "flood":
		for err == nil {
			_, err = io.WriteString(out, strings.Repeat("x", 10_000))
		}
	case "drip":
		for err == nil {
			_, err = io.WriteString(out, ".")
			time.Sleep(50 * time.Millisecond)
		}
	}
	return err
}

func TestExecGoesThroughTheAPIServer(t *testing.T) {
	e := newEnv(t)
	fake := &kubelet{}
	server := httptest.NewTLSServer(fake)
	defer server.Close()
	node := e.create(ref{"v1", "Node", "", e.ns}, nil)
	e.patchStatus(node, obj{
		"addresses":       []obj{{"type": "InternalIP", "address": "127.0.0.1"}},
		"daemonEndpoints": obj{"kubeletEndpoint": obj{"Port": server.Listener.Addr().(*net.TCPAddr).Port}},
	})
	run := func(name, pod, command string) ref {
		return e.probe(name, obj{"do": "exec", "address": pod, "command": command})
	}
	e.serveClient(obj{"execOutput": "100Ki", "execTimeout": "3s"})
	e.gets(run("early", "db", "echo"), message, `~pods "db" not found`, "status.result", "NotFound")
	e.create(ref{"v1", "Pod", e.ns, "db"}, obj{"spec": obj{"nodeName": node.name, "containers": []obj{{"name": "main", "image": "x"}}}})

	e.gets(run("echo", "db", "echo a b&c"), "status.result", "/exec/"+e.ns+"/db/main [a b&c] input")
	e.gets(run("fail", "db", "fail"), message, "the command exited with code 3: it went wrong")
	e.gets(run("flood", "db", "flood"), message, "~(the limit is 100Ki, in spec.limits.execOutput)")
	e.gets(run("drip", "db", "drip"), message, "~(the limit is 3s, in spec.limits.execTimeout)")
	e.gets(run("other", "other", "echo"), message, "~no grant to create pods/exec")
	e.until(func() error {
		return unless(fake.running.Load() == 0, "%d streams are still open", fake.running.Load())
	})

	// The command is run as the plugin's account, whose role stagehost rbac gives.
	for _, name := range []string{"early", "fail", "flood", "drip", "other"} {
		e.delete(ref{"client.test/v1", "Probe", e.ns, name})
	}
	echo := ref{"client.test/v1", "Probe", e.ns, "echo"}
	e.settings("client", obj{"serviceAccount": obj{"namespace": e.ns, "name": "client"}})
	e.gets(echo, message, "~system:serviceaccount:"+e.ns+":client")
	e.applyAll(e.cli(0, "rbac", filepath.Join(e.dir, "client.wasm"), "--namespaces", e.ns).stdout)
	e.until(func() error {
		e.annotate(echo, "again", time.Now().String())
		return e.matches(echo, ready, "True")
	})
}
