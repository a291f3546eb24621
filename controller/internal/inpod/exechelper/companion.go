//go:build linux

package exechelper

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// Companion is oarlock-io's way to the step's containers and to the controller.
type Companion struct{ c *container }

// NewCompanion returns one that can write its container's termination message at the given path, or the usual one.
func NewCompanion(messagePath string) Companion {
	return Companion{&container{
		sharedDir: wire.SharedDir, credentialsDir: wire.CredentialsDir, exitedFile: wire.ExitedFile, task: wire.Task{MessagePath: messagePath},
	}}
}

// ReadTask takes the Task that says where a relayed report goes.
func (k Companion) ReadTask() error {
	if err := k.c.readTask(); err != nil || k.c.task.Deliver != nil {
		return err
	}
	return errors.New("the task does not say where to deliver the report")
}

// DeliverTo is ReadTask for a helper that is itself the step. It returns the pod's UID.
func (k Companion) DeliverTo(d wire.Delivery) (podUID string) {
	k.c.task.Deliver = &d
	k.c.identify()
	return k.c.podUID
}

// Install copies the oarlock-exec that lies beside this program into the shared volume.
func (k Companion) Install() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(0))
	return k.c.install(filepath.Join(filepath.Dir(self), wire.Program))
}

// AwaitStep returns the step's report once its containers have ended. One that was killed leaves an empty report.
// After stopping ends, only containers that have begun are waited for, and only for most of the grace period.
func (k Companion) AwaitStep(stopping context.Context, containers []string) (*wire.Report, error) {
	defer k.c.followProgress(stopping)()
	return k.c.awaitStep(stopping, containers)
}

// Deliver hands the controller the final report. It gives up soon after stopping ends.
func (k Companion) Deliver(stopping context.Context, report *wire.Report) {
	ctx, cancel := outlive(stopping)
	defer cancel()
	k.c.deliver(ctx, report, false)
}

// Say makes text the container's termination message.
func (k Companion) Say(text string) error { return k.c.writeMessage(text) }
