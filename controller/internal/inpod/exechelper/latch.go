//go:build linux

package exechelper

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/internal/sleep"
)

// filePoll is how often to look for a file. It polls because a Kubernetes node has few inotify instances for all its pods.
const filePoll = 50 * time.Millisecond

// A latch is a file that one container keeps locked until it has written its
// content. If that container is killed, the others find it unlocked and empty.
type latch struct{ file *os.File }

func holdLatch(path string) (*latch, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	// The file gets its name only once it is locked, so that nobody takes it for a latch that has been opened.
	f, err := createFile(path + ".new")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(lock(f, unix.LOCK_EX), os.Rename(f.Name(), path)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &latch{f}, nil
}

// open writes the latch's content, and unlocks it.
func (l *latch) open(content string) error {
	_, err := l.file.WriteString(content)
	return errors.Join(err, l.file.Close())
}

// awaitLatch returns the content of a latch, once it has been held and opened.
func awaitLatch(ctx context.Context, path string) (string, error) {
	f, err := awaitFile(ctx, path)
	if err != nil {
		return "", err
	}
	var content []byte
	done := make(chan error, 1)
	go func() {
		defer f.Close()
		err := lock(f, unix.LOCK_SH)
		if err == nil {
			content, err = io.ReadAll(io.LimitReader(f, maxEncodedReport))
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		return string(content), err
	}
}

func awaitFile(ctx context.Context, path string) (*os.File, error) {
	for {
		if f, err := os.Open(path); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
		if !sleep.For(ctx, filePoll) {
			return nil, ctx.Err()
		}
	}
}

func lock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}
