package telemetry

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"oarlock.dev/oarlock/telemetry/tally"
)

// levels holds every spelling that Argo's --loglevel takes.
var levels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug,
	"info": slog.LevelInfo, "print": slog.LevelInfo,
	"warn":  slog.LevelWarn,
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

// maxVerbosity is the last at which client-go does not log the bodies of requests and replies, which may be Secrets.
const maxVerbosity = 7

// RouteKlog sends client-go's logs to log. Its errors are warnings, since it
// retries by itself. The rest is debug output, unless verbosity is above zero.
func RouteKlog(log *slog.Logger, verbosity int) error {
	verbosity = min(verbosity, maxVerbosity)
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	handler := klogHandler{Handler: log.With("library", "client-go").Handler(), verbosity: verbosity}
	klog.SetLoggerWithOptions(logr.FromSlogHandler(handler), klog.ContextualLogger(true))
	return flags.Set("v", strconv.Itoa(verbosity))
}

// klogHandler maps klog's levels, where V(n) arrives as -n, to ours.
type klogHandler struct {
	slog.Handler
	verbosity int
}

func (h klogHandler) level(klogLevel slog.Level) slog.Level {
	switch {
	case klogLevel >= slog.LevelError:
		return slog.LevelWarn
	case h.verbosity > 0:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

func (h klogHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return int(-level) <= h.verbosity && h.Handler.Enabled(ctx, h.level(level))
}

func (h klogHandler) Handle(ctx context.Context, record slog.Record) error {
	record.Level = h.level(record.Level)
	record.Attrs(func(attr slog.Attr) bool {
		// Stopping a shard cancels its watches, and that is no fault.
		if err, ok := attr.Value.Any().(error); ok && errors.Is(err, context.Canceled) {
			record.Level = slog.LevelDebug
		}
		return true
	})
	if !h.Handler.Enabled(ctx, record.Level) {
		return nil // logr passes errors on without asking.
	}
	return h.Handler.Handle(ctx, record)
}

func (h klogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return klogHandler{h.Handler.WithAttrs(attrs), h.verbosity}
}

func (h klogHandler) WithGroup(name string) slog.Handler {
	return klogHandler{h.Handler.WithGroup(name), h.verbosity}
}

// EtcdLogger returns a logger for etcd's client that writes to log as debug
// output: whatever that client complains of, it also returns as an error.
func EtcdLogger(log *slog.Logger) *zap.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return zap.NewNop()
	}
	lines := slog.NewLogLogger(log.With("library", "etcd").Handler(), slog.LevelDebug).Writer()
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg", ConsoleSeparator: " "})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(lines), zapcore.InfoLevel))
}
