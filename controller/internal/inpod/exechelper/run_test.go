//go:build linux

package exechelper

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

// untilGone is a command that runs until it is stopped, or its test is over.
const untilGone = "while [ -e ctr ]; do sleep 0.1; done"

func TestExitCodes(t *testing.T) {
	p := newPod(t)
	same(t, p.sh(wire.Task{}, `echo "hi$OARLOCK_TASK"; printf mine > main.message; exit 7`).wait(),
		ended{code: 7, log: "hi\n", message: "mine"})
	same(t, p.sh(wire.Task{}, "kill -KILL $$").wait().code, 137)
	for want, command := range map[string][]string{"failed to find name in PATH": {"no-such-program"}, "has a command": nil} {
		if e := p.start(wire.Task{}, append([]string{wire.CommandRun}, command...)...).wait(); e.code != 64 || !strings.Contains(e.message, want) {
			t.Errorf("%q gives %+v", command, e)
		}
	}
}

func TestLargeTaskComesInAFile(t *testing.T) {
	p := newPod(t)
	p.env = []string{wire.EnvTask + "=@" + p.write("task", wire.Task{Container: "main", Attempts: 2}.Encode())}
	same(t, p.sh(wire.Task{}, "echo x; exit 1").wait().log, "x\nx\n")
}

func TestInstalledCopyIsForAnyUser(t *testing.T) {
	p := newPod(t)
	for range 2 {
		same(t, p.start(wire.Task{}, wire.CommandInstall).wait().code, 0)
	}
	info, err := os.Stat(filepath.Join(p.dir, wire.Program))
	must(t, err)
	same(t, info.Mode(), 0o555)
	same(t, p.sh(wire.Task{}, "./oarlock-exec").wait().code, 64)
}

func TestSignalsReachTheWholeGroupAndOutputsSurvive(t *testing.T) {
	p := newPod(t)
	s := p.sh(reporting(), `trap 'echo stopped; exit 5' TERM; sh -c 'touch ready; exec sleep 600'`)
	p.await("ready")
	s.terminate()
	e := s.wait()
	same(t, []any{e.code, *e.report.Result}, []any{5, "stopped"})
}

func TestStoppedCommandIsNoSuccess(t *testing.T) {
	p := newPod(t)
	s := p.sh(wire.Task{}, "trap 'exit 0' TERM; touch ready; "+untilGone)
	p.await("ready")
	s.terminate()
	same(t, s.wait().code, 143)
}

func TestOrphansAreReaped(t *testing.T) {
	e := newPod(t).sh(wire.Task{}, `(sleep 0.1 & echo $! > pid); while [ -e /proc/$(cat pid) ]; do sleep 0.05; done`).wait()
	same(t, e.code, 0)
}

func TestBackgroundChildDoesNotHoldTheStep(t *testing.T) {
	e := newPod(t).sh(reporting(), "("+untilGone+") & echo done").wait()
	same(t, []any{e.code, *e.report.Result}, []any{0, "done"})
}

func TestOutputsAreExactAlsoAfterAFailure(t *testing.T) {
	const odd = "\x1b[1m\x00\r\n\"\\$(A)\u2028\U000e0061\n"
	p := newPod(t)
	p.write("odd", odd+"\n")
	must(t, unix.Mkfifo(filepath.Join(p.dir, "pipe"), 0o666))
	e := p.sh(reporting(
		wire.Parameter{Name: "missing", Path: "absent"},
		wire.Parameter{Name: "odd", Path: "odd", Default: new("unused")},
		wire.Parameter{Name: "pipe", Path: "pipe", Default: new("default")},
		wire.Parameter{Name: "fixed", Default: new("f\n")},
	), "cat odd; echo noise >&2; printf mine > main.message; exit 3").wait()
	same(t, e, ended{code: 3, log: odd + "\n", message: "mine", report: &wire.Report{
		Final: true, Result: new(odd), Error: "output parameter missing: open absent: no such file or directory",
		Parameters: map[string]string{"odd": odd, "pipe": "default", "fixed": "f\n"},
	}})
}

func TestOutputOverTheLimitIsNamed(t *testing.T) {
	e := newPod(t).sh(reporting(wire.Parameter{Name: "p", Path: "big", Default: new("")}), "head -c 2000000 /dev/zero > big").wait()
	same(t, e.report.Error, "output parameter p: big takes the step's outputs over their limit of 1536000 bytes")
}

func TestWithoutCredentialsTheReportSaysSo(t *testing.T) {
	p := newPod(t)
	same(t, len(*p.sh(reporting(), "printf %3000s; printf %4000s > main.message").wait().report.Result), 3000)
	if e := p.sh(reporting(), "printf %5000s").wait(); e.code != 0 || !strings.Contains(e.report.Error, "no service account token") {
		t.Errorf("got %+v", e.report)
	}
}

func TestDependenciesRunInOrder(t *testing.T) {
	p := newPod(t)
	main := p.sh(wire.Task{After: []string{"a"}}, "cat from-a")
	held := p.sh(wire.Task{Container: "held", After: []string{"a", "bad"}}, "echo ran")
	p.await("ctr/main/running")
	p.sh(wire.Task{Container: "a"}, "echo a > from-a").wait()
	p.sh(wire.Task{Container: "bad"}, "exit 2").wait()
	same(t, main.wait(), ended{log: "a\n"})
	same(t, held.wait(), ended{code: 64, message: `dependency "bad" exited with non-zero code: 2`})
}

func TestWaitingMemberObeysAStop(t *testing.T) {
	p := newPod(t)
	s := p.sh(wire.Task{After: []string{"never"}}, "echo ran")
	p.await("ctr/main/running")
	s.terminate()
	same(t, s.wait(), ended{code: 143})
}

func TestOthersFollowAContainerThatIsKilled(t *testing.T) {
	p := newPod(t)
	sidecar := p.sh(wire.Task{Container: "sidecar", Serves: []string{"main"}, Grace: time.Hour}, untilGone)
	deaf := p.sh(wire.Task{Container: "deaf", Peers: []string{"main"}, Attempts: 9}, "trap '' TERM; echo once; touch deaf; "+untilGone)
	p.await("deaf")
	p.sh(wire.Task{}, "kill -KILL $PPID").wait()
	same(t, sidecar.wait().code, 143)
	same(t, deaf.wait(), ended{code: 137, log: "once\n"})
}

func TestOutputsWaitForMembersThatShareTheirVolume(t *testing.T) {
	p := newPod(t)
	task := reporting(wire.Parameter{Name: "p", Path: "late"})
	task.Collect.After = []string{"writer"}
	main := p.sh(task, "true")
	p.sh(wire.Task{Container: "writer", After: []string{"main"}, Peers: []string{"main"}}, "echo v > late").wait()
	same(t, main.wait().report.Parameters["p"], "v")
}

func TestAttempts(t *testing.T) {
	p := newPod(t)
	same(t, p.sh(wire.Task{Attempts: 3}, "echo x; exit 1").wait(), ended{code: 1, log: "x\nx\nx\n"})
	same(t, p.sh(wire.Task{Attempts: 3}, "echo x; [ -e again ] || ! touch again").wait(), ended{log: "x\nx\n"})
}

func TestDebugPauses(t *testing.T) {
	p := newPod(t)
	p.env = []string{"ARGO_DEBUG_PAUSE_BEFORE=true", "ARGO_DEBUG_PAUSE_AFTER=true"}
	s := p.sh(reporting(wire.Parameter{Name: "p", Path: "ctr/main/after"}), "ls ctr/main/before; touch ran")
	p.await("ctr/main/running")
	p.write("ctr/main/before", "")
	p.await("ran")
	must(t, os.Rename(p.write("edited", "by hand"), filepath.Join(p.dir, "ctr/main/after")))
	same(t, s.wait().report, &wire.Report{Final: true, Result: new("ctr/main/before"), Parameters: map[string]string{"p": "by hand"}})
}

func TestRelayDeliversForMain(t *testing.T) {
	p := newPod(t)
	task := reporting()
	relay := p.start(wire.Task{Container: "wait", Deliver: task.Deliver}, wire.CommandRelay)
	same(t, p.sh(wire.Task{Collect: task.Collect}, "echo r; printf '1/3\n2/3\n' > progress").wait(), ended{log: "r\n"})
	same(t, relay.wait(), ended{report: &wire.Report{Final: true, Result: new("r"), Progress: "2/3"}})
}
