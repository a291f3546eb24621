//go:build linux

package exechelper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// signalBacklog is how many signals may await forwarding. The kernel does not queue them either.
	signalBacklog = 32
	// reportGrace is how long the helper goes on reporting once its pod is being stopped.
	reportGrace = 3 * time.Second
)

// forwarded are the signals that a kubelet, an image's STOPSIGNAL or a person may send.
var forwarded = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
	unix.SIGALRM, unix.SIGCONT, unix.SIGWINCH, unix.SIGPWR,
	syscall.Signal(37), // SIGRTMIN+3 stops systemd.
}

// watchSignals returns a context that ends when the container is told to stop, and the signals to forward.
func watchSignals() (stopping context.Context, signals <-chan os.Signal) {
	all := make(chan os.Signal, signalBacklog)
	signal.Notify(all, forwarded...)
	// With a handler, a broken log pipe is an error to ignore and not the helper's death.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	stopping, _ = signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGQUIT) // It lasts as long as the process.
	return stopping, all
}

// outlive returns a context that ends reportGrace after stopping does.
func outlive(stopping context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(stopping, func() { time.AfterFunc(reportGrace, cancel) })
	return ctx, cancel
}

// process is the user's command.
type process struct {
	command []string
	stdout  *os.File
	stderr  *os.File
	signals <-chan os.Signal
}

// run runs the command once. When stop closes, the command gets SIGTERM, and SIGKILL after the grace period.
func (p *process) run(stop <-chan struct{}, grace time.Duration) (int, error) {
	pid, err := p.start()
	if err != nil {
		return 0, err
	}
	type exit struct {
		code int
		err  error
	}
	exited := make(chan exit, 1)
	go func() {
		code, err := reapUntil(pid)
		exited <- exit{code, err}
	}()
	var overdue <-chan time.Time
	gotSIGTERM := false
	for {
		select {
		case e := <-exited:
			if gotSIGTERM && e.code == 0 {
				// With code 0, the kubelet would call the pod Succeeded, and forget that it had evicted it.
				e.code = exitTerminated
			}
			return e.code, e.err
		case s := <-p.signals:
			gotSIGTERM = gotSIGTERM || s == unix.SIGTERM
			signalGroup(pid, s.(syscall.Signal))
		case <-stop:
			signalGroup(pid, unix.SIGTERM)
			stop, overdue = nil, time.After(grace)
		case <-overdue:
			signalGroup(pid, unix.SIGKILL)
		}
	}
}

func (p *process) start() (pid int, err error) {
	if len(p.command) == 0 {
		return 0, errors.New("neither the container nor its image has a command")
	}
	program, err := exec.LookPath(p.command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, fmt.Errorf("failed to find name in PATH: %w", err)
	}
	// In a group of its own, the command could not read the container's terminal unless it is in the foreground.
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	pid, err = syscall.ForkExec(program, p.command, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{os.Stdin.Fd(), p.stdout.Fd(), p.stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: err == nil && foreground == unix.Getpgrp()},
	})
	if err != nil {
		return 0, fmt.Errorf("failed to start command: %s: %w", program, err)
	}
	return pid, nil
}

// signalGroup signals the command's whole process group, because a shell does not pass a signal on to its children.
func signalGroup(pid int, s syscall.Signal) {
	if unix.Kill(-pid, s) != nil {
		_ = unix.Kill(pid, s) // It has left its group, or has just exited.
	}
}

// reapUntil waits for the command, and returns its exit code. It reaps any child on the way, because process 1 inherits
// the container's orphans.
func reapUntil(pid int) (int, error) {
	for {
		var status unix.WaitStatus
		switch reaped, err := unix.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("waiting for the command: %w", err)
		case reaped == pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case reaped == pid:
			return status.ExitStatus(), nil
		}
	}
}
