// Package pod runs commands in Pods. It needs the create verb on pods/exec.
package pod

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// ExitError is a command that ran, and exited with a code other than 0.
type ExitError struct {
	Code   int
	Stderr []byte
}

// Error has the last line of the command's standard error.
func (e *ExitError) Error() string {
	text := bytes.TrimSpace(e.Stderr)
	return fmt.Sprintf("the command exited with code %d: %s", e.Code, text[bytes.LastIndexByte(text, '\n')+1:])
}

// Exec runs a command to its end. With an [ExitError], the result has its output too. A pass may run again at any
// time, so the command must be safe to repeat.
func Exec[P any](_ context.Context, g *sdk.Group[P], command abi.ExecRequest) (result abi.ExecResult, _ error) {
	request, _ := json.Marshal(command) // a plain struct
	answer, err := bridge.Ask(bridge.HostOf(g), bridge.Import{Name: abi.ImportKubeExec, Linked: importExec}, request)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal([]byte(answer.Raw), &result); err != nil {
		return result, err
	}
	if result.ExitCode != 0 {
		return result, &ExitError{Code: result.ExitCode, Stderr: result.Stderr}
	}
	return result, nil
}
