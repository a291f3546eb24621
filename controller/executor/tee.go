//go:build linux

package executor

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

const (
	// maxResult is how much of the end of standard output becomes the result, as in Argo.
	maxResult = 256 << 10
	// stragglers is how long a background process, such as a tee, may go on writing after the command has exited.
	stragglers = 500 * time.Millisecond
)

// tee passes the command's standard output on to the container's, and keeps its end.
type tee struct {
	reader, writer *os.File
	kept           []byte
	copied         chan struct{}
}

func startTee() (*tee, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// A command that changes its user can then still open /dev/stdout.
	_ = w.Chmod(0o666)
	t := &tee{reader: r, writer: w, copied: make(chan struct{})}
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
	_, _ = os.Stdout.Write(p)
	if len(t.kept) > 2*maxResult {
		t.kept = t.kept[:copy(t.kept, t.kept[len(t.kept)-maxResult-len("\n"):])]
	}
	t.kept = append(t.kept, p...)
	return len(p), nil
}

// drain takes what is in the pipe now, which a slow log may have kept the copy from reaching.
func (t *tee) drain() {
	raw, err := t.reader.SyscallConn()
	if err != nil || t.reader.SetReadDeadline(time.Time{}) != nil {
		return
	}
	waiting := 0
	_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	_, _ = io.CopyN(t, t.reader, int64(waiting))
}

// result is for after the command has exited.
func (t *tee) result() string {
	_ = t.writer.Close()
	_ = t.reader.SetReadDeadline(time.Now().Add(stragglers))
	<-t.copied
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
