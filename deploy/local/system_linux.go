package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// errUnsupported is why the cluster cannot run on this system, if it cannot.
var errUnsupported error

// tether makes a child die with its parent. The child gets its own session, so Ctrl-C does not reach it and Stop decides the
// order.
func tether(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setsid = true
}

// lockDir holds a folder until it is unlocked or this process ends.
func lockDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another cluster is running in it")
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// unlockDir unlocks explicitly. Closing is not enough, because a child that is just being started holds every open file for
// a moment.
func unlockDir(dir *os.File) error {
	return errors.Join(syscall.Flock(int(dir.Fd()), syscall.LOCK_UN), dir.Close())
}

// reservePort picks a loopback port for a child to listen on. Until it is closed, the reservation keeps the kernel from
// giving that port to anyone else. The child can still bind it, because both set SO_REUSEADDR and the reservation never
// listens.
func reservePort() (address string, reservation io.Closer, err error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", nil, fmt.Errorf("reserve a port: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "reserved port")
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, nameErr := syscall.Getsockname(fd)
	if err := errors.Join(bindErr, nameErr, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)); err != nil {
		return "", nil, errors.Join(fmt.Errorf("reserve a port: %w", err), socket.Close())
	}
	return fmt.Sprintf("%s:%d", loopback, bound.(*syscall.SockaddrInet4).Port), socket, nil
}
