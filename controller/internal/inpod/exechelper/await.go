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

// AwaitStep returns the step's report once its containers have ended. If the step was killed, the report is empty.
// stopping ends when the pod is told to stop. From then on, AwaitStep waits only for containers that have begun, and
// only for most of the grace period.
func (k Companion) AwaitStep(stopping context.Context, containers []string) (*wire.Report, error) {
	c := k.c
	stopProgress := c.followProgress(stopping)
	defer stopProgress()
	// lastChance ends shortly before the kubelet would kill this container.
	lastChance, cancel := context.WithCancel(context.Background())
	defer cancel()
	if grace := c.task.Grace; grace > 0 {
		context.AfterFunc(stopping, func() { time.AfterFunc(grace-min(lastUpload, grace/2), cancel) })
	}
	go c.followExits(lastChance)

	for _, name := range containers {
		f, err := awaitFile(stopping, c.exitLatch(name))
		if err == nil {
			f.Close()
			_, err = awaitLatch(lastChance, c.exitLatch(name))
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			return nil, err
		}
	}
	// oarlock-exec takes the report's latch before it runs the command, so one that is missing now will never come.
	if _, err := os.Stat(c.reportPath()); errors.Is(err, fs.ErrNotExist) {
		return &wire.Report{Final: true, Error: "the step's container exited before " + wire.Program + " had run in it"},
			stopping.Err()
	}
	frame, err := awaitLatch(lastChance, c.reportPath())
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	report, _, err := wire.ParseFrame(frame)
	if report == nil {
		report = &wire.Report{Final: true}
	}
	return report, err
}

// followExits watches for containers that the controller says have exited. If oarlock-exec never ran in one, it has no
// latch. So this gives it an empty, unlocked one, and all who wait for it take it for killed.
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

// leaveEmptyLatch creates an empty latch that nobody holds, unless the latch exists.
func leaveEmptyLatch(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	// A container that starts later may run as another user, and needs a folder beside this one.
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}
