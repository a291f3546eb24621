//go:build linux

package exechelper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const defaultMessagePath = "/dev/termination-log"

var errNoDelivery = errors.New("the task does not say where to deliver the report")

// container is the helper's view of the container that it runs in.
type container struct {
	sharedDir, credentialsDir string
	exitedFile                string
	task                      wire.Task
	podUID, shard             string
}

// Main runs the helper with the arguments after the program's name, and returns its exit code.
func Main(args []string) int {
	return (&container{sharedDir: wire.SharedDir, credentialsDir: wire.CredentialsDir}).main(args)
}

func (c *container) main(args []string) int {
	if len(args) == 0 {
		args = []string{""}
	}
	// The pod's containers may run as different users. The command inherits this, as it does under Argo.
	unix.Umask(0)
	var err error
	code := 0
	switch args[0] {
	case wire.CommandInstall:
		err = c.install("/proc/self/exe")
	case wire.CommandRun:
		if err = c.readTask(); err == nil {
			code, err = c.run(args[1:])
		}
	case wire.CommandRelay:
		if err = c.readTask(); err == nil {
			err = c.relay()
		}
	default:
		warn(errors.New("the controller runs this program inside pods, as install, run COMMAND... or relay"))
		return wire.ExitOwnFailure
	}
	if err != nil {
		return c.fail(err)
	}
	return code
}

// fail makes the helper's own failure the container's termination message.
func (c *container) fail(err error) int {
	warn(err)
	_ = c.writeMessage(err.Error()) // It is in the log, too.
	return wire.ExitOwnFailure
}

func warn(err error) { fmt.Fprintf(os.Stderr, "%s: %v\n", wire.Program, err) }

func (c *container) readTask() error {
	text, err := TakeVariable(wire.EnvTask)
	if err == nil {
		c.task, err = wire.ParseTask(text)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, wire.EnvOutputs) {
			_ = os.Unsetenv(name) // It fails only for an invalid name.
		}
	}
	// If this helper does not deliver the report, the pod's UID and shard are left for the command, which may be
	// oarlock-io.
	if c.task.Deliver != nil {
		c.identify()
	}
	return err
}

func (c *container) identify() {
	c.podUID, _ = TakeVariable(wire.EnvPodUID) // Neither is ever in a file.
	c.shard, _ = TakeVariable(wire.EnvShard)
}

// TakeVariable returns a variable that the controller set, from its file if it was too large, and hides it from any command.
func TakeVariable(name string) (string, error) {
	defer os.Unsetenv(name)
	return readVariable(name)
}

func readVariable(name string) (string, error) {
	file, large := strings.CutPrefix(os.Getenv(name), wire.FilePrefix)
	if !large {
		return file, nil
	}
	content, err := os.ReadFile(file)
	return string(content), err
}

func (c *container) install(program string) error {
	self, err := os.Open(program)
	if err != nil {
		return err
	}
	defer self.Close()
	// The kubelet runs an init container again if it loses the pod's sandbox.
	target := filepath.Join(c.sharedDir, wire.Program)
	_ = os.Remove(target)
	installed, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(installed, self)
	return errors.Join(err, installed.Close())
}

// relay delivers the report that the main container leaves in the shared volume.
func (c *container) relay() error {
	if c.task.Deliver == nil {
		return errNoDelivery
	}
	stopping, _ := watchSignals()
	ctx, cancel := outlive(stopping)
	defer cancel()
	stopProgress := c.followProgress(ctx)
	frame, err := awaitLatch(ctx, c.reportPath())
	stopProgress()
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	// A main container that was killed leaves no report, and the controller says why.
	report, _, err := wire.ParseFrame(frame)
	if report != nil {
		c.deliver(ctx, report, 0)
	}
	return err
}

func (c *container) messagePath() string { return cmp.Or(c.task.MessagePath, defaultMessagePath) }
func (c *container) reportPath() string  { return filepath.Join(c.sharedDir, "report") }

// exitLatch is held while a container's command runs, and then holds its exit code.
func (c *container) exitLatch(name string) string { return c.fileOf(name, "running") }

// fileOf returns the path of one of a container's own files, in the place where Argo keeps them.
func (c *container) fileOf(name, file string) string {
	return filepath.Join(c.sharedDir, "ctr", name, file)
}
