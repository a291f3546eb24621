//go:build linux

package iohelper

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"

	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/exechelper"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// softMemoryLimit makes Go's garbage collector work harder before the helper outgrows 64 MiB.
const softMemoryLimit = 32 << 20

// helper holds what every kind of job needs.
type helper struct {
	*driver.Env
	companion             exechelper.Companion
	sharedDir, scratchDir string
	// log is what `argo logs` shows.
	log     io.Writer
	plugins *driver.Plugins
	// stores holds, by its location as JSON, the function that opens each store once.
	stores sync.Map
}

// Main runs the helper with the arguments after the program's name, and returns its exit code.
func Main(args []string) int {
	if os.Getenv(job.Env) == "" || len(args) > 0 {
		fmt.Fprintf(os.Stderr, "%s: the controller runs this program inside pods, with no arguments and its job in %s\n",
			job.Program, job.Env)
		return wire.ExitOwnFailure
	}
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT) // It lasts as long as the process.
	h := &helper{companion: exechelper.NewCompanion(""), sharedDir: wire.SharedDir, scratchDir: job.ScratchDir, log: os.Stderr}
	code, err := h.run(stopping)
	if err != nil {
		h.say("%v", err)
		_ = h.companion.Say(exechelper.Brief(err.Error())) // It is in the log, too.
		return wire.ExitOwnFailure
	}
	return code
}

func (h *helper) run(stopping context.Context) (code int, err error) {
	text, err := exechelper.TakeVariable(job.Env)
	if err != nil {
		return 0, err
	}
	j, err := job.Parse(text)
	if err != nil {
		return 0, err
	}
	if h.Env, err = driver.NewEnv(); err != nil {
		return 0, err
	}
	h.plugins = driver.NewPlugins(j.ConnectionTimeouts)
	switch {
	case j.Prepare != nil:
		return 0, h.prepare(stopping, j.Prepare)
	case j.Save != nil:
		debug.SetMemoryLimit(softMemoryLimit)
		return 0, h.relay(stopping, j.Save)
	case j.Call != nil:
		return h.call(stopping, j.Call), nil
	}
	deletion := h.delete(stopping, j.Delete)
	message, err := json.Marshal(deletion)
	if deletion.Error != "" {
		code = wire.ExitOwnFailure
	}
	return code, errors.Join(err, h.companion.Say(string(message)))
}

func (h *helper) say(format string, args ...any) {
	fmt.Fprintf(h.log, job.Program+": "+format+"\n", args...)
}

func (h *helper) prepare(ctx context.Context, p *job.Prepare) error {
	if p.Install {
		if err := h.companion.Install(); err != nil {
			return err
		}
	}
	for _, plugin := range p.Tokens {
		path := h.tokenPath(plugin)
		// A plugin sees only its own folder, and may be any user.
		errFolder := os.MkdirAll(filepath.Dir(path), 0o755)
		if err := errors.Join(errFolder, os.WriteFile(path, []byte(rand.Text()), 0o644)); err != nil {
			return err
		}
	}
	return h.loadAll(ctx, p.Inputs)
}

func (h *helper) tokenPath(plugin string) string {
	return filepath.Join(h.sharedDir, plugin, job.TokenFile)
}

// relay waits for the step, stores its outputs, and delivers its report. A stop does not cut the storing short, since
// that is what the grace period is for.
func (h *helper) relay(stopping context.Context, s *job.Save) error {
	if err := h.companion.ReadTask(); err != nil {
		return err
	}
	report, err := h.companion.AwaitStep(stopping, s.Containers)
	if errors.Is(err, context.Canceled) {
		return errors.New("the pod was stopped before the step began")
	} else if err != nil {
		return err
	}
	report.Artifacts, err = h.saveAll(context.WithoutCancel(stopping), s)
	if err != nil && report.Error == "" {
		report.Error = exechelper.Brief(err.Error())
	}
	h.companion.Deliver(stopping, report)
	return nil
}
