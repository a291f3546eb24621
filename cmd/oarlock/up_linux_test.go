package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	sharedTemplate = `
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: shared}
spec:
  entrypoint: fail
  arguments: {parameters: [{name: a}, {name: b}]}
  templates:
    - {name: fail, container: {image: busybox, command: ["false"]}}
    - {name: say, container: {image: busybox, command: [echo, "{{workflow.parameters.a}} {{workflow.parameters.b}}"]}}
---
`
	sharedTemplateUser = workflowHead + "  workflowTemplateRef: {name: shared}\n"
)

// upCluster is an `oarlock up` that is ready.
type upCluster struct {
	*program
	kubeconfig string
}

func startUp(t *testing.T, dir string) upCluster {
	t.Helper()
	c := upCluster{oarlock(t, "", "up", "--dir", dir).start(), filepath.Join(dir, "kubeconfig")}
	c.awaitText("export KUBECONFIG=" + c.kubeconfig)
	return c
}

func (c upCluster) command(t *testing.T, stdin string, args ...string) *program {
	return oarlock(t, stdin, append(args, "--kubeconfig", c.kubeconfig)...)
}

func TestUp(t *testing.T) {
	dir := t.TempDir()
	c := startUp(t, dir)
	parameters := filepath.Join(t.TempDir(), "parameters.yaml")
	must(t, os.WriteFile(parameters, []byte("a: 1\nb: 2\n"), 0o600))
	c.command(t, sharedTemplateUser, "run", "-").start().ends(exitBadInput, "shared")
	c.command(t, sharedTemplate+sharedTemplateUser, "run", "-", "-f", parameters).start().ends(exitFailed, "exit code 1")
	c.command(t, sharedTemplate+sharedTemplateUser, "run", "-", "-f", parameters, "--stub", "fail=true").start().ends(exitBadInput, "would replace it")
	must(t, c.Process.Signal(syscall.SIGTERM))
	c.ends(0)

	c = startUp(t, dir)
	t.Run("the template has been kept", func(t *testing.T) {
		c.command(t, sharedTemplateUser, "run", "-", "-f", parameters, "-p", "b=3", "--entrypoint", "say").start().ends(0, "| 1 3\n")
	})
	t.Run("why", c.testWhy)
	t.Run("shards --watch and run --trace", c.testWatchAndTrace)
	t.Run("logs of short steps", c.testShortLogs)
	t.Run("terminal", c.testTerminal)
	t.Run("examples", func(t *testing.T) {
		c.command(t, "", "run", "../../examples/daemon.yaml").start().ends(0, "client | Ahoy")
		c.command(t, "", "run", "../../examples/exit-handler.yaml", "-p", "code=1").start().ends(exitFailed, "a run that failed")
		c.command(t, "", "run", "../../examples/approval.yaml", "--stub", "approve=echo staging > /tmp/target").start().ends(0, "deployed to staging")
	})
	must(t, c.Process.Signal(syscall.SIGINT))
	c.ends(0)
}

func (c upCluster) testWhy(t *testing.T) {
	why := func(code int, args ...string) *program {
		return c.command(t, "", append([]string{"why"}, args...)...).start().ends(code)
	}
	run := c.command(t, workflowHead+"  entrypoint: main\n  templates: [{name: main, suspend: {}}]\n", "run", "-").start()
	run.awaitText("argo resume")
	var got []ownedExplanation
	must(t, json.Unmarshal([]byte(why(0, "-A", "-o", "json").stdout.String()), &got))
	if len(got) != 1 || got[0].Waits[0].Kind != "person" || *got[0].Replica != "replica-0" {
		t.Fatalf("got %+v", got)
	}
	why(exitBadInput, "no-such")

	// Ctrl-C ends the workflow too, so that nothing waits any more.
	must(t, run.Process.Signal(syscall.SIGINT))
	run.ends(130)
	run.await("the workflow to end", func() bool { return why(0).stdout.String() == "No workflow is waiting.\n" })
}

func (c upCluster) testShortLogs(t *testing.T) {
	const steps = 12
	p := c.command(t, workflowHead+fmt.Sprintf(`  entrypoint: main
  podGC: {strategy: OnPodCompletion}
  templates:
    - {name: main, steps: [[{name: a, template: say, withSequence: {count: "%d"}}]]}
    - {name: say, container: {image: busybox, command: [printf, 'one\ntwo']}}
`, steps), "run", "-").start().ends(0)
	if log := p.stdout.String(); strings.Count(log, "| one\n") != steps || strings.Count(log, "| two\n") != steps {
		t.Error(log)
	}
}

func (c upCluster) testTerminal(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	p := c.command(t, "", "run", "../../examples/approval.yaml")
	p.Stdin, p.Stdout, p.Env = terminal, terminal, append(p.Env, "TERM=xterm", "CI=", "NO_COLOR=1")
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }()
	press := func(keys string) {
		_, err := keyboard.WriteString(keys)
		must(t, err)
	}
	press("\r") // This stray Enter must not choose the default.
	p.start().awaitText("target [staging]: ")
	press("3\r")
	p.ends(0).awaitText("deploy | deployed to production")
	if colour := regexp.MustCompile(`\x1b\[[0-9;]*m`).FindString(p.stdout.String()); colour != "" {
		t.Errorf("despite NO_COLOR: %q", colour)
	}
	if mode, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || mode.Lflag&unix.ECHO == 0 {
		t.Errorf("the terminal was left raw (%v)", err)
	}
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { keyboard.Close() })
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}
