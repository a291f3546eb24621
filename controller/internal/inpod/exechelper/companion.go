//go:build linux

package exechelper

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// Companion lets oarlock-io use this package: to wait for the step's containers, and to deliver the report.
type Companion struct{ c *container }

// NewCompanion returns a Companion that writes its container's termination message at the given path, or at the default
// one if that is empty.
func NewCompanion(messagePath string) Companion {
	return Companion{&container{
		sharedDir: wire.SharedDir, credentialsDir: wire.CredentialsDir, exitedFile: wire.ExitedFile,
		task: wire.Task{MessagePath: messagePath},
	}}
}

// ReadTask takes the Task that says where a relayed report goes.
func (k Companion) ReadTask() error {
	if err := k.c.readTask(); err != nil || k.c.task.Deliver != nil {
		return err
	}
	return errNoDelivery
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
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	return k.c.install(filepath.Join(filepath.Dir(self), wire.Program))
}

// Deliver hands the controller the final report. It gives up soon after stopping ends.
func (k Companion) Deliver(stopping context.Context, report *wire.Report) {
	ctx, cancel := outlive(stopping)
	defer cancel()
	k.c.deliver(ctx, report, 0)
}

// Say makes text the container's termination message.
func (k Companion) Say(text string) error { return k.c.writeMessage(text) }
