// Package bridge lets sdktest drive the SDK through the same entry points as the host, and the SDK's other packages call
// the host, without exporting any of that. Package sdk sets its variables.
package bridge

import (
	"context"
	"log/slog"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// Host is the other side of the ABI.
type Host interface {
	Call(name string, request []byte) (response []byte)
	Log(level slog.Level, message string)
}

// Run is stagehost_run of the registered plugin.
var Run func(ctx context.Context, host Host, input []byte) (output []byte, err error)

// Memoize returns what the description says of the phase that an input is for.
var Memoize func(input []byte) *abi.Memoize

// Describe is stagehost_describe of the registered plugin.
var Describe func() ([]byte, error)

// HostOf takes a *sdk.Group.
var HostOf func(group any) Host

// Import is one of the host's.
type Import struct {
	Name string
	// Linked is nil outside a guest.
	Linked func(request uint64) (response uint64)
}

// Ask makes a call, and returns its result undecoded. The error is an *abi.Error.
var Ask func(host Host, to Import, request []byte) (gjson.Result, error)
