//go:build linux

package sandbox

import (
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolate returns the attributes with which a process that calls NewHost must be started.
// For an ordinary user they include a user namespace, in which that user is root.
func Isolate() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC}
	if Rootless() {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// Rootless reports whether Isolate asks for a user namespace.
func Rootless() bool { return os.Geteuid() != 0 }

// Options shape a Host.
type Options struct {
	// Scratch is a folder on which to mount a tmpfs. The caller may keep its own files there, under any name but "root".
	Scratch string
	// Gateway is the host's address in the pods' network, and that network's size.
	Gateway netip.Prefix
	// Rootless is what Rootless returned in the process that started this one.
	Rootless bool
}

// A Host makes pods.
type Host struct {
	rootless bool
	// root is where each container, in its own mount namespace, has its root.
	root    string
	view    *view
	network *network
}

// NewHost prepares this process to run containers. Call it once.
func NewHost(options Options) (*Host, error) {
	// Containers would otherwise inherit whatever nohup or a shell has had this process ignore, and its umask.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	unix.Umask(0o022)

	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	mountPoints, err := readMountPoints()
	if err != nil {
		return nil, err
	}
	if err := mountTmpfs(options.Scratch); err != nil {
		return nil, err
	}
	h := &Host{rootless: options.Rootless, root: filepath.Join(options.Scratch, "root")}
	if h.view, err = planView(h.root, mountPoints, options.Rootless); err != nil {
		return nil, fmt.Errorf("make a copy-on-write root: %w", err)
	}
	if h.network, err = newNetwork(options.Gateway); err != nil {
		return nil, fmt.Errorf("make the pods' network: %w", err)
	}
	return h, nil
}

func mountTmpfs(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", dir, err)
	}
	return nil
}

// onOwnThread runs work on a thread that nothing else will ever use, so that it may change the thread's namespaces.
func onOwnThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine returns with it locked.
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		// The main thread is the exception. It stays locked here, so that the next attempt gets a different thread.
		defer runtime.UnlockOSThread()
		result <- onOwnThread(work)
	}()
	return <-result
}
