package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"oarlock.dev/oarlock/cmd/internal/gantt"
)

// checkTraceFile checks before the run that the page can be written, so that the user does not find out after it. It leaves
// no file behind.
func checkTraceFile(path string) error {
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("--trace: %w", err)
	}
	file.Close()
	if os.IsNotExist(statErr) {
		return os.Remove(path)
	}
	return nil
}

// writeTrace also draws a run that failed or was cut short.
func (s *session) writeTrace(run *gantt.Chart) error {
	if err := writePage(s.flags.trace, func(out io.Writer) error { return run.Write(out, time.Now()) }); err != nil {
		return fmt.Errorf("--trace: %w", err)
	}
	return nil
}

func writePage(path string, draw func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(draw(file), file.Close())
}
