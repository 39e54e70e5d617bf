package sdk

import (
	"context"
	"log/slog"
	"strings"

	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// logHandler writes "message key=value" lines. The host adds the time, plugin, phase and object.
type logHandler struct {
	host   bridge.Host
	prefix string // of keys, from groups
	attrs  string
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	var line strings.Builder
	line.WriteString(record.Message + h.attrs)
	for attr := range record.Attrs {
		line.WriteString(h.format(attr))
	}
	h.host.Log(record.Level, line.String())
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.attrs += h.format(attr)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.prefix += name + "."
	return h
}

func (h logHandler) format(attr slog.Attr) string {
	return " " + h.prefix + attr.Key + "=" + attr.Value.Resolve().String()
}
