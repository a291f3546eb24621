//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/deploy/local/internal/launch"
)

// self is this executable, even if its file has been replaced.
const self = "/proc/self/exe"

// A ContainerSpec is a command and the files that it sees.
type ContainerSpec struct {
	Args, Env []string
	// Dir is made if it is missing.
	Dir string
	// User is nil for root. It is ignored on a rootless host, which has no other user.
	User         *launch.User
	Mounts       []Mount
	ReadOnlyRoot bool
	// Files and Links are laid over the host's, by absolute path.
	Files map[string][]byte
	Links map[string]string
	// Image, if set, is a folder that takes the place of the host's files. It is not written to.
	Image string
	// HostNetwork takes the container out of its pod's network.
	HostNetwork bool
}

// A Container is a running command.
type Container struct {
	output  *output
	process *os.Process
	command launch.Spec
	pod     *Pod
	network *os.File // nil in the host's
}

// Start starts a container. If it returns no error, the container's program is running.
func (p *Pod) Start(spec ContainerSpec) (c *Container, err error) {
	command := launch.Spec{Root: p.host.root, MountProc: true, Dir: filepath.Join("/", spec.Dir), Args: spec.Args, Env: spec.Env}
	if !p.host.rootless {
		command.User = spec.User
	}
	for _, variable := range spec.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			command.Path = filepath.SplitList(path)
		}
	}
	network, build := p.network, p.host.view.buildRoot
	if spec.HostNetwork {
		network = nil
	}
	if spec.Image != "" {
		build = func(spec *ContainerSpec) error { return p.host.view.buildImageRoot(p.host.root, spec) }
	}
	err = inNetwork(network, func() error {
		if err := enterNewRoot(p.host.root, unix.CLONE_NEWUTS); err != nil {
			return err
		}
		if err := cmp.Or(unix.Sethostname([]byte(p.hostname)), build(&spec)); err != nil {
			return err
		}
		var newPIDs uintptr
		if p.pause == nil {
			newPIDs = unix.CLONE_NEWPID
		} else if err := join(p.pause, unix.CLONE_NEWPID); err != nil {
			return err
		}
		if c, err = p.launch(command, newPIDs); err == nil {
			c.network = network
		}
		return err
	})
	return c, err
}

// launch starts a command in the calling thread's namespaces.
func (p *Pod) launch(command launch.Spec, cloneFlags uintptr) (*Container, error) {
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	control, theirs := os.NewFile(uintptr(sockets[0]), "control"), os.NewFile(uintptr(sockets[1]), "control")
	defer control.Close()
	out, stdout, err := newOutput()
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	defer stdout.Close()

	process, err := os.StartProcess(self, []string{"launch"}, &os.ProcAttr{
		Env:   launch.Env(launch.Command),
		Files: []*os.File{stdin, stdout, stdout, launch.ControlFD: theirs},
		Sys:   &syscall.SysProcAttr{Cloneflags: cloneFlags, Setsid: true},
	})
	theirs.Close()
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	c := &Container{output: out, process: process, command: command, pod: p}
	if err := handOver(control, command); err != nil {
		c.Signal(unix.SIGKILL)
		c.Wait()
		return nil, errors.Join(err, out.Close())
	}
	return c, nil
}

// handOver sends a launched process its command, and waits until that is running.
func handOver(control *os.File, command launch.Spec) error {
	if _, err := control.Write(command.Encode()); err != nil {
		return err
	}
	if err := unix.Shutdown(int(control.Fd()), unix.SHUT_WR); err != nil {
		return os.NewSyscallError("shutdown", err)
	}
	failure, err := io.ReadAll(control)
	if len(failure) > 0 {
		return errors.New(string(failure))
	}
	return err
}

// Output is the container's stdout and stderr. Read it to its end, which is no later than Wait's return, and close it.
func (c *Container) Output() io.ReadCloser { return c.output }

// Signal signals the container's first process, unless that has ended.
func (c *Container) Signal(signal syscall.Signal) { _ = c.process.Signal(signal) }

// Wait waits for the container to end, and returns its exit code: 128 more than the signal, if one ended it.
func (c *Container) Wait() int {
	defer c.output.finish()
	// In a shared PID namespace its children outlive it. Their group is killed before its ID is free for reuse.
	for errors.Is(unix.Waitid(unix.P_PID, c.process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	_ = unix.Kill(-c.process.Pid, unix.SIGKILL)
	state, err := c.process.Wait()
	if err != nil {
		panic(fmt.Sprint("a container was waited for twice: ", err))
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// Exec runs another command in the container, until it ends or the context does, and discards its output.
func (c *Container) Exec(ctx context.Context, args []string) error {
	command := c.command
	command.Args, command.MountProc = args, false
	var guest *Container
	err := inNetwork(c.network, func() (err error) {
		const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWPID
		if err := cmp.Or(unix.Unshare(unix.CLONE_FS), join(c.process, namespaces)); err != nil {
			return err
		}
		guest, err = c.pod.launch(command, 0)
		return err
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { guest.Signal(unix.SIGKILL) })()
	go func() {
		defer guest.output.Close()
		_, _ = io.Copy(io.Discard, guest.output)
	}()
	if code := guest.Wait(); code != 0 {
		return fmt.Errorf("%s exited with %d", args[0], code)
	}
	return nil
}
