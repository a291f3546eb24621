//go:build linux

package exechelper

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	// maxOutputs bounds a step's outputs, as values and as a task result. It is etcd's limit, less room for metadata.
	maxOutputs = 1500 << 10
	// maxEncodedReport allows for JSON's longest escape of every byte.
	maxEncodedReport = 8 * maxOutputs
)

// collector gathers a step's outputs, if the task asks for any.
type collector struct {
	*container
	// Each of these is nil if the stream is not kept.
	stdout, stderr *tee
	log            *logFile
	relayed        *latch
	stopProgress   func()
}

func (c *container) startCollecting(ctx context.Context) (k *collector, err error) {
	k = &collector{container: c, stopProgress: c.followProgress(ctx)}
	if c.task.Collect != nil && c.task.Deliver == nil {
		k.relayed, err = holdLatch(c.reportPath())
	}
	if c.task.Log && err == nil {
		if k.log, err = createLog(filepath.Join(c.sharedDir, wire.LogPath(c.task.Container))); err == nil {
			k.stderr, err = startTee(os.Stderr, k.log)
		}
	}
	if (c.task.Log || c.task.Collect != nil && c.task.Collect.Result) && err == nil {
		k.stdout, err = startTee(os.Stdout, k.log)
	}
	return k, err
}

// endOutput closes the command's streams, once it has exited. The log is complete when endOutput returns.
func (k *collector) endOutput() {
	until := time.Now().Add(lateOutputGrace)
	k.stdout.end(until)
	k.stderr.end(until)
	k.log.close()
}

// finish collects the outputs, also after a failure. It delivers the report, or leaves it for the wait container.
func (k *collector) finish(ctx context.Context, exitCode int) error {
	if k.task.Collect == nil {
		return nil
	}
	report := &wire.Report{Final: true}
	if k.task.Collect.Result {
		report.Result = new(k.stdout.result())
	}
	for _, name := range k.task.Collect.After {
		_, _ = k.awaitExit(ctx, name) // However it ends, the files are read.
	}
	readParameters(k.task.Collect.Parameters, report)
	k.stage(report)
	k.stopProgress()
	report.Progress = k.progress()
	if k.relayed != nil {
		return k.relayed.open(report.Frame())
	}
	k.deliver(ctx, report, exitCode)
	return nil
}

// readParameters reads the output parameters into a report. It goes on after an error, and reports the first.
func readParameters(parameters []wire.Parameter, report *wire.Report) {
	report.Parameters = map[string]string{}
	room := maxOutputs
	for _, p := range parameters {
		value, err := readAtMost(p.Path, room+1)
		switch {
		case len(value) > room:
			err = fmt.Errorf("%s takes the step's outputs over their limit of %d bytes", p.Path, maxOutputs)
		case err == nil:
			room -= len(value)
			report.Parameters[p.Name] = strings.TrimSuffix(value, "\n")
		case p.Default != nil:
			report.Parameters[p.Name], err = *p.Default, nil
		}
		if err != nil && report.Error == "" {
			report.Error = fmt.Sprintf("output parameter %s: %v", p.Name, err)
		}
	}
}

func createFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
}

func readAtMost(path string, n int) (string, error) {
	f, _, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, int64(n)))
	return string(content), err
}

// readEnd returns the last n bytes of a file, or nothing if it cannot be read.
func readEnd(path string, n int64) []byte {
	f, size, err := openRegular(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	end, _ := io.ReadAll(io.NewSectionReader(f, max(0, size-n), n))
	return end
}

// openRegular refuses a named pipe or a terminal, which could keep the step from ever ending.
func openRegular(path string) (f *os.File, size int64, err error) {
	if f, err = os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() && path != os.DevNull {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}
