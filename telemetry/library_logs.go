package telemetry

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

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
