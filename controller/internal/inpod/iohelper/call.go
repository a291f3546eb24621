//go:build linux

package iohelper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"oarlock.dev/oarlock/controller/internal/inpod/exechelper"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// exitTerminated is the exit code of a step that was stopped.
const exitTerminated = 143

// storeError is a failure to reach artifacts, which ends a node in Error. Any other failure of a call is the step's own.
type storeError struct{ error }

// call carries out a template, delivers the verdict, and returns the exit code.
func (h *helper) call(stopping context.Context, c *job.Call) int {
	h.companion = exechelper.NewCompanion(c.MessagePath)
	podUID := h.companion.DeliverTo(c.Deliver)
	var log bytes.Buffer
	h.log = io.MultiWriter(h.log, &log)

	report := &wire.Report{Final: true, Verdict: &wire.Verdict{Phase: wire.Succeeded}}
	if err := h.runTemplate(stopping, c, podUID, report); err != nil {
		h.say("%v", err)
		report.Verdict = &wire.Verdict{Phase: wire.Failed, Message: exechelper.Brief(err.Error())}
		if _, ok := errors.AsType[storeError](err); ok {
			report.Verdict.Phase = wire.Errored
		}
	}
	if c.Log != nil {
		h.saveOwnLog(context.WithoutCancel(stopping), c, log.Bytes(), report)
	}
	h.companion.Deliver(stopping, report)
	switch {
	case report.Verdict.Phase == wire.Succeeded:
		return 0
	case stopping.Err() != nil:
		return exitTerminated
	}
	return wire.ExitOwnFailure
}

var errNoTemplate = errors.New("the job has no template")

// runTemplate does the work. It has a case for each of spec.TemplateTypes that calls out.
func (h *helper) runTemplate(ctx context.Context, c *job.Call, podUID string, report *wire.Report) error {
	switch {
	case c.Resource != nil:
		return h.runResource(ctx, c, podUID, report)
	case c.HTTP != nil:
		return h.runHTTP(ctx, c, report)
	case c.Data != nil:
		return h.runData(ctx, c.Data, report)
	case c.Plugin != nil:
		return h.runPlugin(ctx, c, report)
	}
	return errNoTemplate
}

func (h *helper) saveOwnLog(ctx context.Context, c *job.Call, log []byte, report *wire.Report) {
	store, err := h.storeOf(ctx, c.Log)
	if err == nil {
		err = h.put(ctx, store, c.Log.Key(), io.NewSectionReader(bytes.NewReader(log), 0, int64(len(log))))
	}
	if err == nil {
		err = h.finish(ctx, store, c.Log.Key())
	}
	if err == nil {
		report.Artifacts = []string{c.Log.Name}
	} else if report.Verdict.Phase == wire.Succeeded {
		message := fmt.Sprintf("output artifact %s: %v", c.Log.Name, err)
		report.Verdict = &wire.Verdict{Phase: wire.Errored, Message: exechelper.Brief(message)}
	}
}

// variables returns an environment for the expressions of a call.
func variables(typed map[string]any) expr.Env {
	now := time.Now()
	return expr.Env{Typed: typed, Now: now, Seed: uint64(now.UnixNano())}
}
