//go:build linux

package exechelper

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/deploy/local"
)

const envPodDir = "OARLOCK_TEST_POD"

// TestMain lets the test binary stand in for the helper, with a folder in place of the pod's mounts.
func TestMain(m *testing.M) {
	local.Init()
	if dir := os.Getenv(envPodDir); dir != "" {
		// It inherits orphans, as it would as process 1.
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			panic(err)
		}
		os.Exit((&container{sharedDir: dir, credentialsDir: dir}).main(os.Args[1:]))
	}
	m.Run()
}

// testPod is a folder that its containers share and work in.
type testPod struct {
	*testing.T
	dir string
	env []string
}

func newPod(t *testing.T) *testPod {
	t.Parallel()
	return &testPod{T: t, dir: t.TempDir()}
}

type started struct {
	*testPod
	cmd         *exec.Cmd
	log         bytes.Buffer
	messagePath string
}

type ended struct {
	code         int
	log, message string
	report       *wire.Report
}

func (p *testPod) sh(task wire.Task, script string) *started {
	return p.start(task, wire.CommandRun, "sh", "-c", script)
}

func (p *testPod) start(task wire.Task, args ...string) *started {
	p.Helper()
	if task.Container == "" {
		task.Container = "main"
	}
	task.MessagePath = p.write(task.Container+".message", "")
	self, err := os.Executable()
	must(p.T, err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := &started{testPod: p, cmd: exec.CommandContext(ctx, self, args...), messagePath: task.MessagePath}
	s.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), envPodDir + "=" + p.dir, wire.EnvTask + "=" + task.Encode()}, p.env...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.WaitDelay = p.dir, &s.log, time.Second
	must(p.T, s.cmd.Start())
	p.Cleanup(cancel)
	return s
}

func (s *started) terminate() { must(s.T, s.cmd.Process.Signal(syscall.SIGTERM)) }

func (s *started) wait() ended {
	s.Helper()
	_ = s.cmd.Wait()
	message, err := os.ReadFile(s.messagePath)
	must(s.T, err)
	if len(message) > wire.MaxMessage {
		s.Errorf("the kubelet would lose the start of a message of %d bytes", len(message))
	}
	e := ended{code: s.cmd.ProcessState.ExitCode(), log: s.log.String()}
	e.report, e.message, err = wire.ParseFrame(string(message))
	must(s.T, err)
	return e
}

func (p *testPod) write(name, content string) (path string) {
	p.Helper()
	path = filepath.Join(p.dir, name)
	must(p.T, os.WriteFile(path, []byte(content), 0o666))
	return path
}

func (p *testPod) await(name string) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
	defer cancel()
	f, err := awaitFile(ctx, filepath.Join(p.dir, name))
	must(p.T, err)
	must(p.T, f.Close())
}

// reporting returns a task that captures the result and the given parameters.
func reporting(parameters ...wire.Parameter) wire.Task {
	return wire.Task{
		Collect: &wire.Collection{Result: true, Parameters: parameters},
		Deliver: &wire.Delivery{Namespace: "default", NodeID: "w-1", Workflow: "w", WorkflowUID: "wf-uid", Room: 2048},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(ended{})); diff != "" {
		t.Errorf("-want +got:\n%.2000s", diff)
	}
}
