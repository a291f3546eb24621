//go:build linux

package exechelper

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// waiter returns the pod's wait container.
func (p *testPod) waiter(grace time.Duration) *container {
	return &container{sharedDir: p.dir, exitedFile: filepath.Join(p.dir, "exited"), task: wire.Task{Grace: grace}}
}

func TestAContainerThatNeverRanTheHelperIsNotWaitedFor(t *testing.T) {
	p := newPod(t)
	p.write("exited", "main")
	report, err := Companion{p.waiter(0)}.AwaitStep(t.Context(), []string{"main"})
	if err != nil || !report.Final || !strings.Contains(report.Error, "exited before oarlock-exec had run") {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestMembersFollowOneThatNeverRanTheHelper(t *testing.T) {
	p := newPod(t)
	main := p.sh(wire.Task{After: []string{"a"}, Collect: &wire.Collection{}}, "echo ran")
	p.write("exited", "a")
	report, err := Companion{p.waiter(0)}.AwaitStep(t.Context(), []string{"a", "main"})
	must(t, err)
	same(t, report.Error, "")
	same(t, main.wait(), ended{code: 143, message: `dependency "a" was killed`})
}

func TestAStepThatIgnoresAStopIsNotWaitedForToTheEnd(t *testing.T) {
	p := newPod(t)
	main := p.sh(wire.Task{Log: true, Collect: &wire.Collection{}}, "touch started; while [ ! -e end ]; do sleep 0.05; done")
	p.await("started")
	stopping, stop := context.WithCancel(t.Context())
	stop()
	report, err := Companion{p.waiter(100 * time.Millisecond)}.AwaitStep(stopping, []string{"main"})
	must(t, err)
	same(t, report, &wire.Report{Final: true})
	if _, err := os.Stat(filepath.Join(p.dir, "ctr/main/exitcode")); err == nil {
		t.Error("the exit code's file exists while the command runs")
	}
	main.terminate()
	main.wait()
	p.await("ctr/main/exitcode")
}
