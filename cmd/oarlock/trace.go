package main

import (
	"bufio"
	"cmp"
	"fmt"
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
	file, err := os.Create(s.flags.trace)
	if err == nil {
		out := bufio.NewWriter(file)
		err = cmp.Or(run.Write(out, time.Now()), out.Flush(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("--trace: %w", err)
	}
	return nil
}
