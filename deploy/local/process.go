package local

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
)

// An error quotes the end of a child's log, within both of these limits.
const (
	tailLines = 15
	tailBytes = 4096
)

// A process is a child that cannot outlive this one, and that the terminal's signals do not reach.
type process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	done    chan struct{}
	err     error // set before done is closed
}

// startProcess starts cmd with its output added to a log.
func startProcess(name string, cmd *exec.Cmd, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	tether(cmd)

	p := &process{name: name, logPath: logPath, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

// kill ends the process and waits until it is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.done
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// failure describes the end of a process that should still be running.
func (p *process) failure() error {
	return p.explain(fmt.Errorf("%s stopped: %w", p.name, cmp.Or(p.err, errors.New("exit status 0"))))
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	tail := logTail(p.logPath)
	if len(tail) == 0 {
		return err
	}
	return fmt.Errorf("%w\nThe log of %s ends:\n%s", err, p.name, tail)
}

func logTail(path string) []byte {
	log, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(-tailBytes, io.SeekEnd) // A shorter log is read from its start.
	text, _ := io.ReadAll(io.LimitReader(log, tailBytes))
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	return bytes.Join(lines[max(0, len(lines)-tailLines):], []byte("\n"))
}
