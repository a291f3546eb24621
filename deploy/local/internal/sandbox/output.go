//go:build linux

package sandbox

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// maxPipeBytes is the most that a pipe can be made to hold without privileges.
const maxPipeBytes = 1 << 20

// An output is a pipe that ends when its container does, even if a stray process still holds the other end.
type output struct {
	pipe    *os.File
	drained int
}

func newOutput() (*output, *os.File, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	// So that any user can open /dev/stdout.
	if err := write.Chmod(0o666); err != nil {
		return nil, nil, errors.Join(err, read.Close(), write.Close())
	}
	return &output{pipe: read}, write, nil
}

// finish makes Read return what is in the pipe, and wait for no more.
func (o *output) finish() {
	_ = o.pipe.SetReadDeadline(time.Now()) // It fails only if the reader is done.
}

func (o *output) Read(buffer []byte) (int, error) {
	n, err := o.pipe.Read(buffer)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := o.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) }); err != nil {
		return 0, err
	}
	if n <= 0 || o.drained >= maxPipeBytes {
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}

func (o *output) Close() error { return o.pipe.Close() }
