package podlog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// Options select from a log.
type Options struct {
	// Follow waits for more, until the log ends.
	Follow     bool
	Timestamps bool
	Since      time.Time
	// TailLines, unless nil, skips all but that many of the lines that are there at first.
	TailLines *int64
}

// Copy writes the log's text to w. If w has a Flush method, that is called before each wait.
func (l *Log) Copy(ctx context.Context, w io.Writer, options Options) error {
	r := reader{options: options, out: bufio.NewWriter(w), lineStart: true}
	defer r.close()
	for {
		// Taken before reading, so that no write falls between the reading and the waiting.
		changed, replaced, err := r.attach(l)
		if err == nil {
			err = r.copyRecords()
		}
		if err := errors.Join(err, r.out.Flush()); err != nil {
			return err
		}
		if replaced {
			r.close()
			continue
		}
		if !options.Follow || changed == nil {
			return nil
		}
		if flusher, ok := w.(interface{ Flush() }); ok {
			flusher.Flush()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type reader struct {
	options    Options
	out        *bufio.Writer
	file       *os.File
	records    *bufio.Reader
	generation int
	unfinished []byte // a record that is still being written
	lineStart  bool
}

// attach opens the log's file if need be, and reports whether the open one has been replaced.
func (r *reader) attach(l *Log) (changed <-chan struct{}, replaced bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.file != nil {
		return l.changed, r.generation != l.generation, nil
	}
	tail := r.options.TailLines
	r.options.TailLines = nil
	if r.file, err = os.Open(l.path); errors.Is(err, fs.ErrNotExist) {
		return l.changed, false, nil
	}
	if err == nil && tail != nil {
		err = seekTail(r.file, *tail)
	}
	r.records, r.generation = bufio.NewReader(r.file), l.generation
	return l.changed, false, err
}

func (r *reader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

func (r *reader) copyRecords() error {
	for r.file != nil {
		record, err := r.records.ReadBytes('\n')
		record, r.unfinished = append(r.unfinished, record...), nil
		if errors.Is(err, io.EOF) {
			r.unfinished = record
			return nil
		}
		if err == nil {
			err = r.copyRecord(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) copyRecord(record []byte) error {
	if len(record) <= headerBytes {
		return errors.New("the log is damaged")
	}
	if !r.options.Since.IsZero() {
		if at, err := time.Parse(timeFormat, string(record[:timeBytes])); err != nil || at.Before(r.options.Since) {
			return err
		}
	}
	if r.options.Timestamps && r.lineStart {
		_, _ = r.out.Write(record[:timeBytes+1]) // The next write repeats any error.
	}
	text := record[headerBytes:]
	r.lineStart = record[timeBytes+1] == tagFull
	if !r.lineStart {
		text = text[:len(text)-1]
	}
	_, err := r.out.Write(text)
	return err
}

// seekTail moves to the start of a file's last lines, reading backwards so that the rest costs nothing.
func seekTail(file *os.File, lines int64) error {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for block := make([]byte, maxRecordBytes); end > 0; {
		start := max(0, end-int64(len(block)))
		text := block[:end-start]
		if _, err := file.ReadAt(text, start); err != nil {
			return err
		}
		for i := bytes.LastIndexByte(text, '\n'); i >= 0; i = bytes.LastIndexByte(text[:i], '\n') {
			if lines == 0 {
				_, err := file.Seek(start+int64(i)+1, io.SeekStart)
				return err
			}
			lines--
		}
		end = start
	}
	_, err = file.Seek(0, io.SeekStart)
	return err
}
