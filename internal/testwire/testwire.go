// Package testwire is what an sdktest.Cluster and the command stagehost test-host say to each other: lines of JSON on the
// command's standard input and output.
//
// The two take turns. While one waits for the answer to a request, the other may make requests of its own: the test asks for
// passes, the host asks it to run a phase, and the phase calls the host.
package testwire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stagehost/stagehost/api/abi"
)

// Version changes when a host can no longer serve an earlier test. A project keeps its copy of sdktest, so it should not.
const Version = 1

// The test's requests, with the types of the request and the result.
const (
	OpStart     = "start"      // Start
	OpApply     = "apply"      // []byte of YAML or JSON
	OpSetStatus = "set-status" // abi.PatchRequest
	OpDelete    = "delete"     // abi.ObjectRef
	OpGet       = "get"        // abi.ObjectRef; the object, or null
	OpList      = "list"       // abi.ObjectRef; a list of objects
	OpSettle    = "settle"     // nothing; []Pass
	OpMetrics   = "metrics"    // nothing; map[string]float64
	// OpCall and OpLog are made during OpRun.
	OpCall = "call" // Call; []byte
	OpLog  = "log"  // string
)

// The host's requests. It also asks for abi.ImportHTTPFetch and abi.ImportKubeExec, once it has checked the grants.
const (
	OpRun   = "run"   // abi.RunInput; RunResult
	OpPrint = "print" // string
)

// Start is the first request.
type Start struct {
	Version     int             `json:"version"`
	Description json.RawMessage `json:"description"`
	// Spec is that of the Plugin.
	Spec json.RawMessage `json:"spec"`
	// Plugins are the paths of other modules.
	Plugins   []string          `json:"plugins"`
	ConnectTo map[string]string `json:"connectTo"`
}

// Call is a phase's call to the host.
type Call struct {
	Import  string `json:"import"`
	Request []byte `json:"request"`
}

// RunResult is how a phase ended.
type RunResult struct {
	Output []byte `json:"output"`
	Panic  string `json:"panic"`
}

// Pass is the last of one object.
type Pass struct {
	Object             abi.ObjectRef `json:"object"`
	Outcome            abi.Outcome   `json:"outcome"`
	Reason             string        `json:"reason"`
	Message            string        `json:"message"`
	RequeueAfterMillis int64         `json:"requeueAfterMillis"`
}

// message is a request if it has an operation, and otherwise an answer.
type message struct {
	Op    string          `json:"op,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error *abi.Error      `json:"error,omitempty"`
}

// Handler answers one operation.
type Handler func(request json.RawMessage) (result any, err error)

// Handle makes a handler that is given its request decoded.
func Handle[Request, Result any](do func(Request) (Result, error)) Handler {
	return func(data json.RawMessage) (any, error) {
		var request Request
		if err := json.Unmarshal(data, &request); err != nil {
			return nil, err
		}
		return do(request)
	}
}

// Peer is one side. It is not safe for concurrent use.
type Peer struct {
	in       *json.Decoder
	out      *json.Encoder
	handlers map[string]Handler
}

// NewPeer returns a side that answers with the handlers.
func NewPeer(in io.Reader, out io.Writer, handlers map[string]Handler) *Peer {
	return &Peer{in: json.NewDecoder(in), out: json.NewEncoder(out), handlers: handlers}
}

// Ask makes a request, and decodes the result into a value unless that is nil. The other side's error is an *abi.Error.
func (p *Peer) Ask(op string, request, into any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if err := p.out.Encode(message{Op: op, Body: body}); err != nil {
		return err
	}
	answer, err := p.serve()
	switch {
	case err != nil:
		return err
	case answer.Error != nil:
		return answer.Error
	case into == nil:
		return nil
	}
	return json.Unmarshal(answer.Body, into)
}

// Serve answers requests until the other side has gone.
func (p *Peer) Serve() error {
	if _, err := p.serve(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// serve answers requests until an answer comes.
func (p *Peer) serve() (message, error) {
	for {
		var m message
		if err := p.in.Decode(&m); err != nil || m.Op == "" {
			return m, err
		}
		if err := p.out.Encode(p.answer(m)); err != nil {
			return m, err
		}
	}
}

func (p *Peer) answer(request message) (answer message) {
	var result any
	err := fmt.Errorf("there is no operation %q; the SDK and stagehost are of different releases", request.Op)
	if handler := p.handlers[request.Op]; handler != nil {
		result, err = handler(request.Body)
	}
	if err == nil {
		answer.Body, err = json.Marshal(result)
	}
	if err == nil {
		return answer
	}
	failure := &abi.Error{Reason: "InternalError", Message: err.Error()}
	if own, isOwn := errors.AsType[*abi.Error](err); isOwn {
		failure.Reason = own.Reason
	}
	return message{Error: failure}
}
