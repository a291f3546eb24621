//go:build linux

// Package launch is the first code to run in a container's process. It does what only that process can: mount /proc
// for its PID namespace, enter its root, give up privileges, and become the container's command.
//
// The process is the node's executable, run again with [Env]. This package takes over in init and imports next to
// nothing, so Go initialises it ahead of the executable's large libraries, whose start-up would otherwise be most of
// what a container costs. Keep its imports as they are.
package launch

import (
	"errors"
	"syscall"
	"unsafe"
)

// A Role is what a launched process is to be.
type Role string

const (
	// Command reads a Spec from ControlFD and runs it. It writes any failure back, and on success the socket just closes.
	Command Role = "command"
	// Pause is process 1 of a PID namespace that containers share.
	Pause Role = "pause"
)

// ControlFD is the descriptor of a Command's socket.
const ControlFD = 3

const roleVariable = "OARLOCK_LAUNCH"

// Env returns the environment that gives a process a role.
func Env(role Role) []string {
	return []string{roleVariable + "=" + string(role), "GOMAXPROCS=1"}
}

func init() {
	switch role, _ := syscall.Getenv(roleVariable); Role(role) {
	case Command:
		syscall.CloseOnExec(ControlFD)
		_, _ = syscall.Write(ControlFD, []byte(run().Error())) // If nobody listens, the exit code must do.
		syscall.Exit(128)
	case Pause:
		pause()
	}
}

// pause leaves the reaping of orphans to the kernel, by ignoring SIGCHLD, and sleeps.
func pause() {
	const sigIgn, sigsetSize = 1, 8
	action := [4]uintptr{sigIgn}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGCHLD), uintptr(unsafe.Pointer(&action)), 0, sigsetSize, 0, 0)
	for {
		_, _ = syscall.Select(0, nil, nil, nil, nil)
	}
}

// run returns only if it fails.
func run() error {
	var encoded []byte
	for chunk := make([]byte, 8192); ; {
		n, err := syscall.Read(ControlFD, chunk)
		if err != nil {
			return failure("read the command", err)
		}
		if n == 0 {
			break
		}
		encoded = append(encoded, chunk[:n]...)
	}
	spec := decode(encoded)
	if err := enter(spec); err != nil {
		return err
	}
	if err := dropPrivileges(spec.User); err != nil {
		return failure("drop privileges", err)
	}
	return execute(spec)
}

func enter(spec Spec) error {
	if err := syscall.Chroot(spec.Root); err != nil {
		return failure("enter the container's root", err)
	}
	if spec.MountProc {
		const flags = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC
		if err := syscall.Mount("proc", "/proc", "proc", flags, ""); err != nil {
			return failure("mount /proc", err)
		}
		// Most kernel settings are the host's.
		if err := errors.Join(
			syscall.Mount("/proc/sys", "/proc/sys", "", syscall.MS_BIND, ""),
			syscall.Mount("", "/proc/sys", "", flags|syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""),
		); err != nil {
			return failure("protect /proc/sys", err)
		}
	}
	if err := syscall.Chdir(spec.Dir); err != nil {
		return failure("enter "+spec.Dir, err)
	}
	return nil
}

// keptCapabilities is a container runtime's default set, less MKNOD, since no cgroup guards the devices here: CHOWN,
// DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, NET_RAW, SYS_CHROOT, AUDIT_WRITE, SETFCAP.
const keptCapabilities uint64 = 0xa00425fb

func dropPrivileges(user *User) error {
	for capability := range uintptr(64) {
		if keptCapabilities>>capability&1 == 1 {
			continue
		}
		if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability, 0); errno == syscall.EINVAL {
			break // The kernel has no more.
		} else if errno != 0 {
			return errno
		}
	}
	if user == nil {
		return nil
	}
	return errors.Join(syscall.Setgroups(user.Groups), syscall.Setgid(user.GID), syscall.Setuid(user.UID))
}

// execute looks for the program as execvp does, and words its failures as runc does.
func execute(spec Spec) error {
	name := spec.Args[0]
	what := `exec: "` + name + `"`
	for _, c := range name {
		if c == '/' {
			return failure(what, syscall.Exec(name, spec.Args, spec.Env))
		}
	}
	cause := errors.New("executable file not found in $PATH")
	for _, dir := range spec.Path {
		err := syscall.Exec(dir+"/"+name, spec.Args, spec.Env)
		if !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.EACCES) {
			cause = err
			break
		}
	}
	return failure(what, cause)
}

func failure(what string, cause error) error {
	return errors.New(what + ": " + cause.Error())
}
