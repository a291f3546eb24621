package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"oarlock.dev/oarlock/telemetry/tally"
)

// levels holds every spelling that Argo's --loglevel takes.
var levels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug,
	"info": slog.LevelInfo, "print": slog.LevelInfo,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError, "fatal": slog.LevelError, "panic": slog.LevelError,
}

// NewLogger returns a logger for a level (debug, info, warn, error) and a format (text, json).
func NewLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	least, ok := levels[strings.ToLower(level)]
	if !ok {
		return nil, fmt.Errorf("log level %q: want debug, info, warn or error", level)
	}
	for _, label := range countedLevels {
		logLines.Zero(label)
	}
	options := &slog.HandlerOptions{Level: least}
	switch strings.ToLower(format) {
	case "text":
		return slog.New(observed{slog.NewTextHandler(w, options)}), nil
	case "json":
		return slog.New(observed{slog.NewJSONHandler(w, options)}), nil
	}
	return nil, fmt.Errorf("log format %q: want text or json", format)
}

var logLines = tally.Default.Counter(ArgoPrefix+"log_messages", "Lines logged, by level.", "level")

// countedLevels holds Argo's labels.
var countedLevels = map[slog.Level]string{slog.LevelInfo: "info", slog.LevelWarn: "warning", slog.LevelError: "error"}

// observed counts the lines that a handler writes.
type observed struct{ slog.Handler }

func (h observed) Handle(ctx context.Context, record slog.Record) error {
	if label, counted := countedLevels[record.Level]; counted {
		logLines.Inc(label)
	}
	return h.Handler.Handle(ctx, record)
}

func (h observed) WithAttrs(attrs []slog.Attr) slog.Handler {
	return observed{h.Handler.WithAttrs(attrs)}
}

func (h observed) WithGroup(name string) slog.Handler { return observed{h.Handler.WithGroup(name)} }
