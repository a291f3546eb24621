// Package podlog keeps containers' output on disk, and reads it back as a kubelet does.
//
// A file holds one record a line: the time, "F" for a line's end or "P" for a part that continues, and the text.
package podlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// maxRecordBytes is where containerd, too, splits a long line.
	maxRecordBytes = 16 << 10
	// maxFileBytes is where a log is begun afresh, so that a noisy container cannot fill the disk.
	maxFileBytes = 256 << 20

	timeFormat = "2006-01-02T15:04:05.000000000Z07:00"
	timeBytes  = len("2006-01-02T15:04:05.000000000Z")
	// headerBytes covers the time, the tag and a space after each.
	headerBytes      = timeBytes + len(" F ")
	tagFull, tagPart = 'F', 'P'
)

// A Log is the output of one run of a container. Its file is made at the first output.
type Log struct {
	path  string
	limit int

	mu sync.Mutex
	// changed is closed and replaced on every write. It is nil once the log has ended.
	changed    chan struct{}
	generation int // how often the file was begun afresh
}

// New returns a log for Record to write.
func New(path string) *Log {
	return &Log{path: path, limit: maxFileBytes, changed: make(chan struct{})}
}

// Open returns a log that has ended.
func Open(path string) *Log { return &Log{path: path} }

// Record copies output to the log, and ends the log. It reads to the end even if it cannot write,
// so that a full disk does not block the container.
func (l *Log) Record(output io.Reader, now func() time.Time) error {
	w := writer{log: l}
	defer w.close()
	lines := bufio.NewReaderSize(output, maxRecordBytes)
	var records []byte
	for {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			records = appendRecord(records, now(), line)
		}
		// Write whenever the next read may wait.
		if ahead, _ := lines.Peek(lines.Buffered()); len(records) > 0 && bytes.IndexByte(ahead, '\n') < 0 {
			w.write(records)
			records = records[:0]
		}
		if errors.Is(err, io.EOF) {
			return w.err
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func appendRecord(records []byte, at time.Time, line []byte) []byte {
	records = at.UTC().AppendFormat(records, timeFormat)
	if line[len(line)-1] == '\n' {
		return append(append(records, ' ', tagFull, ' '), line...)
	}
	return append(append(append(records, ' ', tagPart, ' '), line...), '\n')
}

type writer struct {
	log  *Log
	file *os.File
	size int
	err  error
}

func (w *writer) write(records []byte) {
	if w.err != nil {
		return
	}
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.size >= l.limit {
		// Removed, not truncated, so that readers finish what they have open.
		w.err = errors.Join(w.file.Close(), os.Remove(l.path))
		w.file, w.size = nil, 0
		l.generation++
	}
	if w.err == nil && w.file == nil {
		w.file, w.err = os.Create(l.path)
	}
	if w.err == nil {
		_, w.err = w.file.Write(records)
		w.size += len(records)
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

func (w *writer) close() {
	if w.file != nil {
		w.file.Close()
	}
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	close(w.log.changed)
	w.log.changed = nil
}
