package sdktest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/internal/testwire"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// findStagehost builds the program if the SDK comes from a whole checkout, so that the two match.
var findStagehost = sync.OnceValues(func() (string, error) {
	if named := os.Getenv("STAGEHOST"); named != "" {
		return named, nil
	}
	const program = "host/cmd/stagehost"
	root, _ := goCommand("", "list", "-m", "-f", "{{.Dir}}", "github.com/stagehost/stagehost") // a test binary may run with no go
	if _, err := os.Stat(filepath.Join(root, program)); err == nil && root != "" {
		// This keeps it in Go's build cache, and prints where.
		built, err := goCommand(root, "tool", "-n", "stagehost")
		if err == nil {
			awaitWritten(built)
		}
		return built, err
	}
	found, err := exec.LookPath("stagehost")
	if err != nil {
		return "", errors.New("an sdktest.Cluster needs the program stagehost; put it on the PATH, or set STAGEHOST to its path")
	}
	return found, nil
})

// awaitWritten is for the tests of another package, which may be putting the same program in the cache just now.
func awaitWritten(program string) {
	for range 600 {
		if err := exec.CommandContext(context.Background(), program, "version").Run(); !errors.Is(err, syscall.ETXTBSY) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func goCommand(dir string, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

// hostProcess is stagehost test-host.
type hostProcess struct {
	t    testing.TB
	peer *testwire.Peer
	// phase is shared by all, since a connection outlasts the phase that opened it.
	phase remotePhase
	// stop waits for the process, and returns its standard error.
	stop func() string
}

func startHost(t testing.TB, options Options) (*hostProcess, error) {
	program, err := findStagehost()
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "test-host")
	cmd.Stderr = &complaints
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	h := &hostProcess{t: t}
	h.stop = sync.OnceValue(func() string {
		_ = in.Close()
		_ = cmd.Wait() // the end of the test kills it
		return program + ": " + strings.TrimSpace(complaints.String())
	})
	t.Cleanup(func() { h.stop() })
	h.peer = testwire.NewPeer(out, in, map[string]testwire.Handler{
		testwire.OpRun:      testwire.Handle(h.run),
		testwire.OpPrint:    testwire.Handle(h.print),
		abi.ImportHTTPFetch: standIn(options.Fetch, "Fetch"),
		abi.ImportKubeExec:  standIn(options.Exec, "Exec"),
	})
	return h, nil
}

func standIn[Request, Result any](answer func(Request) (Result, error), field string) testwire.Handler {
	if answer == nil {
		return func(json.RawMessage) (any, error) {
			return nil, fail("ServiceUnavailable", "set Options.%s of the sdktest.Cluster to answer this", field)
		}
	}
	return testwire.Handle(answer)
}

func (h *hostProcess) ask(op string, request, into any) error {
	err := h.peer.Ask(op, request, into)
	if _, isBrokenPipe := errors.AsType[*os.PathError](err); isBrokenPipe || errors.Is(err, io.EOF) {
		return fmt.Errorf("the host has ended; it must be at least as new as the SDK. %s", h.stop())
	}
	return err
}

func (h *hostProcess) print(line string) (any, error) {
	h.t.Log(line)
	return nil, nil
}

func (h *hostProcess) run(input json.RawMessage) (result testwire.RunResult, err error) {
	h.phase.connect(h.peer)
	defer func() {
		h.phase.connect(nil)
		if value := recover(); value != nil {
			result.Panic = fmt.Sprintf("%v\n%s", value, debug.Stack())
		}
	}()
	result.Output, err = bridge.Run(h.t.Context(), &h.phase, input)
	return result, err
}

// remotePhase is the host as the running phase sees it. The plugin's goroutines take turns.
type remotePhase struct {
	mu sync.Mutex
	// peer is nil between phases.
	peer *testwire.Peer
}

func (p *remotePhase) connect(peer *testwire.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peer = peer
}

func (p *remotePhase) ask(op string, request, into any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peer == nil {
		return errors.New("the phase has returned")
	}
	return p.peer.Ask(op, request, into)
}

func (p *remotePhase) Call(name string, request []byte) (response []byte) {
	if err := p.ask(testwire.OpCall, testwire.Call{Import: name, Request: request}, &response); err != nil {
		response, _ = json.Marshal(abi.Response{Error: &abi.Error{Reason: "ServiceUnavailable", Message: err.Error()}})
	}
	return response
}

func (p *remotePhase) Log(level slog.Level, message string) {
	_ = p.ask(testwire.OpLog, level.String()+" "+message, nil)
}
