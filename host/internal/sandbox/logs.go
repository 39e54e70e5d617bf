package sandbox

import (
	"bytes"
	"context"
	"path"
	"strings"

	"github.com/go-logr/logr"
)

// LogLevel is the severity of a guest's log message.
type LogLevel int

// The log levels. Standard output is LogInfo, and standard error is LogWarn.
const (
	LogDebug LogLevel = iota
	LogInfo
	LogWarn
	LogError
)

// logLineCost counts a line's tags, so that empty messages reach the limit too.
const logLineCost = 128

// Write sends a guest's message to a logger.
func (l LogLevel) Write(log logr.Logger, message string) {
	switch l {
	case LogDebug:
		log.V(1).Info(message)
	case LogInfo:
		log.Info(message)
	case LogWarn:
		log.Info(message, "severity", "warning")
	default:
		log.Error(nil, message)
	}
}

// startupHost serves start-up and stagehost_describe, which have no grants.
type startupHost struct{ log logr.Logger }

func (h startupHost) Log(level LogLevel, message string) { level.Write(h.log, message) }

func (startupHost) Call(context.Context, string, []byte) ([]byte, error) {
	return []byte(`{"error":{"reason":"Forbidden","message":"start-up and stagehost_describe run with no grants"}}`), nil
}

func logAt(level LogLevel) function {
	return function{i64, nil, func(in *Instance, stack []uint64) {
		message := in.consume(stack[0])
		in.countLog(len(message) + logLineCost)
		in.host.Log(level, string(message))
	}}
}

func (in *Instance) countLog(n int) {
	in.logged += int64(n)
	if in.logged > in.limits.Logs {
		in.abort(OverLimit("logs", Size(in.limits.Logs)))
	}
}

// stream gathers a call's standard output or error, so that a stack trace is one log record.
type stream struct {
	in     *Instance
	buffer *bytes.Buffer
}

func (s stream) Write(data []byte) (int, error) {
	s.in.countLog(len(data))
	return s.buffer.Write(data)
}

func (in *Instance) flushStreams() {
	flush := func(level LogLevel, buffer *bytes.Buffer) {
		if text := strings.TrimSpace(buffer.String()); text != "" {
			in.host.Log(level, text)
		}
		*buffer = bytes.Buffer{}
	}
	flush(LogInfo, &in.stdout)
	flush(LogWarn, &in.stderr)
}

func (in *Instance) trapped(err error) *Fault {
	first, _, _ := strings.Cut(err.Error(), "\n")
	if strings.Contains(first, "stack overflow") {
		return OverLimit("stack", Size(in.limits.Stack))
	}
	return in.crashed("hit a trap (" + first + ")")
}

// crashed prefers the guest's own account of its death to the runtime's.
func (in *Instance) crashed(how string) *Fault {
	if text := panicText(in.stderr.String()); text != "" {
		return crash("crashed with %s; mend the plugin (the host's log has the stack)", text)
	}
	return crash("%s; a plugin must return from its exports", how)
}

// panicText finds a Go or Rust panic in standard error, and for Go the innermost frame outside the runtime.
func panicText(stderr string) string {
	lines := strings.Split(stderr, "\n")
	for i, line := range lines {
		if strings.Contains(line, "panicked at") && i+1 < len(lines) {
			return line + " " + lines[i+1]
		}
		if !strings.HasPrefix(line, "panic: ") && !strings.HasPrefix(line, "fatal error: ") {
			continue
		}
		for j := i + 2; j < len(lines); j++ {
			function, place := lines[j-1], lines[j]
			inRuntime := strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "panic(") || strings.HasPrefix(function, "internal/")
			if strings.HasPrefix(place, "\t") && strings.Contains(place, ".go:") && !inRuntime {
				return line + " (at " + path.Base(strings.Fields(place)[0]) + ")"
			}
		}
		return line
	}
	return ""
}
