//go:build linux

package exechelper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	exitKilled     = 128 + int(unix.SIGKILL)
	exitTerminated = 128 + int(unix.SIGTERM)

	// shortestLife lets a command that starts late finish a brief job, or set up
	// its signal handlers, before another container's end stops it.
	shortestLife = time.Second
)

// run does all of the task, and returns the container's exit code.
func (c *container) run(command []string) (int, error) {
	stopping, signals := watchSignals()
	exit, err := holdLatch(c.exitLatch(c.task.Container))
	if err != nil {
		return 0, err
	}
	if err := c.keepTemplate(); err != nil {
		warn(err) // The command may well not read it.
	}
	collector, err := c.startCollecting(stopping)
	if err != nil {
		return 0, err
	}

	p := &process{command: command, stdout: collector.stdout.or(os.Stdout), stderr: collector.stderr.or(os.Stderr), signals: signals}
	code, err := c.work(stopping, p)
	switch {
	case errors.Is(err, context.Canceled):
		code = exitTerminated
	case err != nil:
		code = c.fail(err)
	}
	collector.endOutput()
	// Sidecars that were written for Argo take this file's presence for the command's end, so it cannot be the latch.
	_ = os.WriteFile(c.fileOf(c.task.Container, "exitcode"), []byte(strconv.Itoa(code)), 0o644)
	if err := exit.open(strconv.Itoa(code)); err != nil {
		warn(err) // The others take this container for killed, but its outputs are still good.
	}
	lingering, cancel := outlive(stopping)
	defer cancel()
	return code, collector.finish(lingering, code)
}

// keepTemplate writes the step's template where Argo does. Every container of the pod does so, and the rename keeps any
// from seeing half a file.
func (c *container) keepTemplate() error {
	template, err := readVariable(wire.EnvTemplate)
	if template == "" {
		return err
	}
	own := c.fileOf(c.task.Container, wire.TemplateFile)
	if err := os.WriteFile(own, []byte(template), 0o644); err != nil {
		return err
	}
	return os.Rename(own, filepath.Join(c.sharedDir, wire.TemplateFile))
}

// work waits for the container's dependencies, and runs the command as often as the task allows.
func (c *container) work(stopping context.Context, p *process) (int, error) {
	if script := c.task.Script; script != nil {
		if err := os.WriteFile(script.Path, []byte(script.Source), 0o755); err != nil {
			return 0, fmt.Errorf("writing the script: %w", err)
		}
	}
	for _, name := range c.task.After {
		code, err := c.awaitExit(stopping, name)
		if err != nil {
			return 0, err
		}
		if code == exitKilled {
			// Argo stops such a container from outside, so its node is Failed and not Error.
			c.fail(fmt.Errorf("dependency %q was killed", name))
			return exitTerminated, nil
		}
		if code != 0 {
			return 0, fmt.Errorf("dependency %q exited with non-zero code: %d", name, code)
		}
	}
	if err := c.pause(stopping, wire.EnvPauseBefore, "before"); err != nil {
		return 0, err
	}
	unwanted, stop := context.WithCancel(context.Background())
	defer stop()
	c.watchOthers(unwanted, stop)
	for attempt := 1; ; attempt++ {
		code, err := p.run(unwanted.Done(), c.task.Grace)
		if err != nil {
			return 0, err
		}
		if code == 0 || attempt >= c.task.Attempts || !sleep.For(stopping, c.task.RetryDelay) || unwanted.Err() != nil {
			// The command has run, so its code stands even if the pause is cut short.
			_ = c.pause(stopping, wire.EnvPauseAfter, "after")
			return code, nil
		}
	}
}

// watchOthers calls stop when a peer has failed, or all that this container serves have ended.
func (c *container) watchOthers(ctx context.Context, stop func()) {
	earliest := time.Now().Add(shortestLife)
	for _, name := range c.task.Peers {
		go func() {
			if code, err := c.awaitExit(ctx, name); err == nil && code != 0 {
				time.AfterFunc(time.Until(earliest), stop)
			}
		}()
	}
	if len(c.task.Serves) == 0 {
		return
	}
	go func() {
		for _, name := range c.task.Serves {
			if _, err := c.awaitExit(ctx, name); err != nil {
				return // The controller stops the pod in the end.
			}
		}
		time.AfterFunc(time.Until(earliest), stop)
	}()
}

// awaitExit returns another container's exit code, once its command has ended.
func (c *container) awaitExit(ctx context.Context, name string) (int, error) {
	text, err := awaitLatch(ctx, c.exitLatch(name))
	if err != nil || text == "" {
		return exitKilled, err
	}
	return strconv.Atoi(text)
}

// pause waits, if the variable asks for it, until a person creates the marker file.
func (c *container) pause(ctx context.Context, variable, marker string) error {
	if os.Getenv(variable) != "true" {
		return nil
	}
	path := c.fileOf(c.task.Container, marker)
	fmt.Fprintf(os.Stderr, "%s: paused until %s exists\n", wire.Program, path)
	f, err := awaitFile(ctx, path)
	if err != nil {
		return err
	}
	return f.Close()
}
