//go:build linux

package exechelper

import (
	"errors"
	"os"
	"sync"
)

// logFile keeps both of a command's streams. Its methods do nothing on nil.
type logFile struct {
	mu   sync.Mutex
	file *os.File
	err  error
}

func createLog(path string) (*logFile, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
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
