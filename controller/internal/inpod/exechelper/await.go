//go:build linux

package exechelper

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// lastUpload is how much of the grace period is kept for storing the log of a step that ignores SIGTERM.
	// The kubelet kills the wait container together with the step's.
	lastUpload = 5 * time.Second
	exitedPoll = 250 * time.Millisecond
)

// awaitStep is Companion.AwaitStep.
func (c *container) awaitStep(stopping context.Context, containers []string) (*wire.Report, error) {
	patient, cancel := context.WithCancel(context.Background())
	defer cancel()
	if grace := c.task.Grace; grace > 0 {
		context.AfterFunc(stopping, func() { time.AfterFunc(grace-min(lastUpload, grace/2), cancel) })
	}
	go c.followExits(patient)

	for _, name := range containers {
		f, err := awaitFile(stopping, c.exitLatch(name))
		if err == nil {
			f.Close()
			_, err = awaitLatch(patient, c.exitLatch(name))
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			return nil, err
		}
	}
	// oarlock-exec takes the report's latch before it runs the command, so one that is missing now will never come.
	if _, err := os.Stat(c.reportPath()); errors.Is(err, fs.ErrNotExist) {
		return &wire.Report{Final: true, Error: "the step's container exited before " + wire.Program + " had run in it"}, stopping.Err()
	}
	frame, err := awaitLatch(patient, c.reportPath())
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	report, _, err := wire.ParseFrame(frame)
	if report == nil {
		report = &wire.Report{Final: true}
	}
	return report, err
}

// followExits stands in for oarlock-exec in the containers that exited before it ran. Each gets a latch that is already
// released, so that all who wait for it take it for killed.
func (c *container) followExits(ctx context.Context) {
	for sleep.For(ctx, exitedPoll) {
		names, _ := os.ReadFile(c.exitedFile) // The pods of earlier versions have no such file.
		for name := range strings.SplitSeq(string(names), ",") {
			if name == "" {
				continue
			}
			if err := leaveEmptyLatch(c.exitLatch(name)); err != nil {
				warn(err)
				return
			}
		}
	}
}

// leaveEmptyLatch does nothing to a latch that exists.
func leaveEmptyLatch(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	// A container that starts later may run as another user, and needs a folder beside this one.
	defer unix.Umask(unix.Umask(0))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}
