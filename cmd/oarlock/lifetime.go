package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stuckOutput is how long a command that is stopping waits for a blocked write to its output.
const stuckOutput = time.Second

// bySignal returns the error of a command that a signal stopped. Its exit code is the one that a shell would give.
func bySignal(s syscall.Signal) error { return &exitError{code: 128 + int(s)} }

// stoppable returns a context that ends on a signal, so that the command can clean up.
// Signals stay caught until the program ends: a second Ctrl-C must not cut the cleaning short.
func stoppable(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// With SIGPIPE caught, a write to a closed pipe returns an error. Ignoring the signal would do that too, but the steps
	// would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() { stop(bySignal((<-signals).(syscall.Signal))) }()
	return ctx, stop
}

// guardedWriter stops the command when a write fails. Once the command is stopping, it gives up on a write that blocks.
type guardedWriter struct {
	out  io.Writer
	ctx  context.Context
	stop context.CancelCauseFunc
	err  error
}

func (w *guardedWriter) Write(text []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	written := make(chan error, 1)
	go func(text []byte) {
		_, err := w.out.Write(text)
		written <- err
	}(bytes.Clone(text))
	select {
	case w.err = <-written:
	case <-w.ctx.Done():
		select {
		case w.err = <-written:
		case <-time.After(stuckOutput):
			w.err = context.Cause(w.ctx)
		}
	}
	switch {
	case w.err == nil:
		return len(text), nil
	case errors.Is(w.err, syscall.EPIPE):
		w.stop(bySignal(syscall.SIGPIPE))
	default:
		w.stop(fmt.Errorf("writing the output: %w", w.err))
	}
	return 0, w.err
}
