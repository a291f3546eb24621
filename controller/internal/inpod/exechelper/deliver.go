//go:build linux

package exechelper

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// Each report of progress costs a write of the workflow, so they grow rarer as a step goes on.
	firstProgressPause   = time.Second
	longestProgressPause = 30 * time.Second
	// progressTail is enough of the progress file to hold its last line.
	progressTail = 256
	// maxErrorText keeps a report of failure small enough for any termination message.
	maxErrorText = 600
)

// deliver puts the final report in the termination message, if that displaces neither the user's own message nor the
// log that the kubelet would show. Otherwise it writes a task result. If both fail, the controller finds no report and
// says so. exitCode is that of the command in this container, or 0 if it has none.
func (c *container) deliver(ctx context.Context, report *wire.Report, exitCode int) {
	d := c.task.Deliver
	own := readEnd(c.messagePath(), wire.MaxMessage)
	write := func(frame string) error {
		return c.writeMessage(frame + string(lastBytes(own, wire.MaxMessage-len(frame))))
	}
	frame := report.Frame()
	showsLogs := d.LogsOnError && exitCode != 0 && len(own) == 0
	if len(frame)+len(own) <= d.Room && !showsLogs && write(frame) == nil {
		return
	}
	err := c.storeTaskResult(ctx, report)
	if err == nil {
		return
	}
	warn(err)
	// Room has a safety margin, so a frame that is too long for it may still get through.
	if len(frame) > wire.MaxMessage {
		lost := &wire.Report{Error: Brief(err.Error())}
		if report.Verdict != nil && report.Verdict.Phase != wire.Succeeded {
			lost.Verdict = &wire.Verdict{Phase: report.Verdict.Phase, Message: Brief(report.Verdict.Message)}
		}
		frame = lost.Frame()
	}
	if err := write(frame); err != nil {
		warn(err)
	}
}

// Brief cuts the text of a failure to what fits in any termination message.
func Brief(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "") }

// writeMessage sets the termination message. It never creates the file, since the kubelet reads only the one that it
// mounted.
func (c *container) writeMessage(text string) error {
	f, err := os.OpenFile(c.messagePath(), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// progress returns the last line of the progress file, if that is valid.
func (c *container) progress() string {
	text := strings.TrimSpace(string(readEnd(filepath.Join(c.sharedDir, wire.ProgressFile), progressTail)))
	if line := strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]); wire.ValidProgress(line) {
		return line
	}
	return ""
}

// followProgress reports each change of progress until stop is called, or the API server refuses.
func (c *container) followProgress(ctx context.Context) (stop func()) {
	if c.task.Deliver == nil || !c.task.Deliver.Progress {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		last := ""
		for pause := firstProgressPause; sleep.For(ctx, pause); {
			now := c.progress()
			if now == "" || now == last {
				continue
			}
			if err := c.storeTaskResult(ctx, &wire.Report{Progress: now}); err != nil {
				if ctx.Err() == nil {
					warn(err)
				}
				return
			}
			last, pause = now, min(2*pause, longestProgressPause)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
