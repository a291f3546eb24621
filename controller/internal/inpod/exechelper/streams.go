//go:build linux

package exechelper

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

const (
	// maxResult is how much of the end of standard output becomes the result, as in Argo.
	maxResult = 256 << 10
	// lateOutputGrace is how long a background process, such as a tee, may go on writing after the command has exited.
	lateOutputGrace = 500 * time.Millisecond
)

// tee passes one of the command's streams on to the container's own, and to the log if there is one. It keeps the end
// of the stream, for the result.
type tee struct {
	reader, writer *os.File
	out            *os.File
	log            *logFile
	kept           []byte
	copied         chan struct{}
}

func startTee(out *os.File, log *logFile) (*tee, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// A command that changes its user can then still open /dev/stdout.
	_ = w.Chmod(0o666)
	t := &tee{reader: r, writer: w, out: out, log: log, copied: make(chan struct{})}
	go func() {
		defer close(t.copied)
		if _, err := io.Copy(t, r); errors.Is(err, os.ErrDeadlineExceeded) {
			t.drain()
		}
	}()
	return t, nil
}

// Write never fails: a step does not depend on its log being read.
func (t *tee) Write(p []byte) (int, error) {
	_, _ = t.out.Write(p)
	t.log.write(p)
	if len(t.kept) > 2*maxResult {
		t.kept = t.kept[:copy(t.kept, t.kept[len(t.kept)-maxResult-len("\n"):])]
	}
	t.kept = append(t.kept, p...)
	return len(p), nil
}

// drain copies what is still in the pipe at the deadline, because a slow log may have held the copying up.
func (t *tee) drain() {
	raw, err := t.reader.SyscallConn()
	if err != nil || t.reader.SetReadDeadline(time.Time{}) != nil {
		return
	}
	waiting := 0
	_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	_, _ = io.CopyN(t, t.reader, int64(waiting))
}

// or returns the file that the command is to write to: the tee's pipe, or direct if t is nil.
func (t *tee) or(direct *os.File) *os.File {
	if t == nil {
		return direct
	}
	return t.writer
}

// end returns once all that the command wrote has been passed on. t may be nil.
func (t *tee) end(until time.Time) {
	if t != nil {
		_ = t.writer.Close()
		_ = t.reader.SetReadDeadline(until)
		<-t.copied
	}
}

// result returns the end of the stream. Call it after end.
func (t *tee) result() string {
	return string(lastBytes(bytes.TrimSuffix(t.kept, []byte("\n")), maxResult))
}

// lastBytes returns at most n bytes from the end of text, without splitting a character.
func lastBytes(text []byte, n int) []byte {
	if len(text) <= n {
		return text
	}
	text = text[len(text)-n:]
	for i := 1; i < utf8.UTFMax && len(text) > 0 && !utf8.RuneStart(text[0]); i++ {
		text = text[1:]
	}
	return text
}

// logFile keeps both of a command's streams. Its methods do nothing on nil.
type logFile struct {
	mu   sync.Mutex
	file *os.File
	err  error
}

func createLog(path string) (*logFile, error) {
	f, err := createFile(path)
	if err != nil {
		return nil, err
	}
	return &logFile{file: f}, nil
}

func (l *logFile) write(p []byte) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		_, l.err = l.file.Write(p)
	}
}

// close removes a log that has a gap, so that it is not archived as if it were whole.
func (l *logFile) close() {
	if l == nil {
		return
	}
	if err := errors.Join(l.err, l.file.Close()); err != nil {
		warn(errors.Join(err, os.Remove(l.file.Name())))
	}
}
