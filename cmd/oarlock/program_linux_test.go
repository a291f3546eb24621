package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// testTimeout ends a test that hangs. No test measures speed by it.
const testTimeout = 2 * time.Minute

// transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *transcript) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *transcript) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// program is the built oarlock, with a temporary folder of its own.
type program struct {
	*exec.Cmd
	t              *testing.T
	temp           string
	stdout, stderr transcript
}

func oarlock(t *testing.T, stdin string, args ...string) *program {
	t.Helper()
	const binary = "../../bin/oarlock"
	if _, err := os.Stat(binary); err != nil {
		t.Fatalf("run `make build` first: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	p := &program{Cmd: exec.CommandContext(ctx, binary, args...), t: t, temp: t.TempDir()}
	p.Stdin, p.Stdout, p.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	p.Env = append(os.Environ(), "TMPDIR="+p.temp, "KUBECONFIG=/no/such/kubeconfig")
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *program) start() *program {
	p.t.Helper()
	must(p.t, p.Start())
	return p
}

func (p *program) await(what string, holds func() bool) {
	p.t.Helper()
	for end := time.Now().Add(testTimeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			p.t.Fatalf("waited in vain for %s\n%s%s", what, &p.stdout, &p.stderr)
		}
	}
}

func (p *program) awaitText(text string) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) })
}

// ends checks the exit code and the output, and that no process, mount or file is left.
func (p *program) ends(code int, says ...string) *program {
	p.t.Helper()
	_ = p.Wait() // The exit code says more.
	output := p.stdout.String() + p.stderr.String()
	if got := p.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%v: exit code %d, not %d\n%s", p.Args, got, code, output)
	}
	for _, text := range says {
		if !strings.Contains(output, text) {
			p.t.Errorf("%v does not say %q\n%s", p.Args, text, output)
		}
	}
	files, _ := filepath.Glob(p.temp + "/*")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	if left := p.processes(""); len(files) > 0 || len(left) > 0 || bytes.Contains(mounts, []byte(p.temp)) {
		p.t.Errorf("%v left a mount, files %v or processes %v", p.Args, files, left)
	}
	return p
}

// processes finds those that the program started whose command line holds some text.
func (p *program) processes(command string) []int {
	return findProcesses(func(commandLine, environment string) bool {
		return strings.Contains(environment, "TMPDIR="+p.temp+"\x00") && strings.Contains(commandLine, command)
	})
}

func findProcesses(match func(commandLine, environment string) bool) (pids []int) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		commandLine, _ := os.ReadFile(folder + "/cmdline")
		environment, _ := os.ReadFile(folder + "/environ")
		if pid, _ := strconv.Atoi(filepath.Base(folder)); match(string(commandLine), string(environment)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

const workflowHead = "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {generateName: test-}\nspec:\n"

func shellWorkflow(script string) string {
	return workflowHead + fmt.Sprintf("  entrypoint: main\n  templates: [{name: main, container: {image: busybox, command: [sh, -c, %q]}}]\n", script)
}
