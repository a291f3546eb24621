package runtimetuning

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// withoutMonitor returns a connection whose reads and writes do not wake Go's monitor thread.
func withoutMonitor(conn net.Conn) (net.Conn, error) {
	socket, err := conn.(syscall.Conn).SyscallConn() //nolint:forcetypeassert // All of a net.Dialer's connections are.
	return &rawConn{conn, socket}, err
}

// A rawConn reads and writes without telling the scheduler that it is in a system call. The socket never blocks, so there is no need to.
type rawConn struct {
	net.Conn
	socket syscall.RawConn
}

func (c *rawConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.transfer(c.socket.Read, syscall.SYS_READ, "read", p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *rawConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.transfer(c.socket.Write, syscall.SYS_WRITE, "write", p[written:])
		written += n
	}
	return written, err
}

// transfer makes one call that moves bytes or fails. whenReady repeats its argument, each time that the socket is ready, until that returns true.
func (c *rawConn) transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, name string, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	if err := whenReady(func(fd uintptr) bool {
		for errno = syscall.EINTR; errno == syscall.EINTR; {
			n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p))) //nolint:gosec // As package syscall does.
		}
		return errno != syscall.EAGAIN
	}); err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, &net.OpError{Op: name, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(name, errno)}
	}
	return int(n), nil
}
