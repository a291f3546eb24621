package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

func TestBadInputStartsNothing(t *testing.T) {
	good := shellWorkflow("true")
	for _, c := range []struct{ stdin, args, says string }{
		{"", "run", "at least 1 arg"},
		{"", "run no-such.yaml", "no-such.yaml"},
		{"a: b: c", "run -", "stdin:1"},
		{strings.Replace(good, "image", "imgae", 1), "run -", "stdin:6"},
		{strings.Replace(good, "Workflow", "Workflwo", 1), "run -", "stdin:2"},
		{good + "---\n" + good, "run -", "2 Workflows"},
		{good, "run - --entrypoint other", "other"},
		{good, "run - --stub other=true", `no template "other"`},
		{good, "run - --stub run.go", "put it in quotes"},
		{good, "run - --from cronwf/other", "they hold: workflow/test-"},
		{good, "run - --mount no-such:/data", "no-such"},
		{good, "run - --mount .:data", "absolute PATH"},
		{good, "run - --mount .:/data:rx", "HOSTPATH:PATH:ro"},
		{good, "run - --mount .:/", "root folder"},
		{good, "run - --mount .:/a --mount ..:/a/", "twice"},
		{good, "run - --mount .:/data --kubeconfig other", "--mount is for the embedded cluster"},
		{good, "run - -p novalue", "NAME=VALUE"},
		{good, "run - --parameter-file no-such.yaml", "no-such.yaml"},
		{good, "run - --replicas 0", "from 1 to"},
		{good, "run - --timeout soon", "--timeout"},
		{good, "run - --trace no-such/page.html", "--trace"},
		{good, "run - -o xml", "text and json"},
		{good, "run - -n Bad_Name", "Bad_Name"},
		{good, "run - --kubeconfig no-such", "no-such"},
		{good, "run - --kubeconfig=", "--kubeconfig is empty"},
		{"", "up", "--dir is required"},
		{"", "why -A name", "-A is for all"},
		{"", "nosuch", "unknown command"},
	} {
		if p := oarlock(t, c.stdin, strings.Fields(c.args)...).start().ends(exitBadInput, c.says); p.stdout.String() != "" {
			t.Errorf("%s wrote to stdout: %s", c.args, &p.stdout)
		}
	}
}

func finalWorkflow(t *testing.T, p *program) *api.Workflow {
	t.Helper()
	wf := new(api.Workflow)
	must(t, json.Unmarshal([]byte(p.stdout.String()), wf))
	return wf
}

func TestDemo(t *testing.T) {
	p := oarlock(t, "", "run", "--replicas", "3", "-n", "new", "-o", "json", "-p", "word=merrily", "../../examples/word-count.yaml")
	p.start().ends(0, "fetch(0) | the connection dropped", "summary: Times that the song says 'merrily': 4")
	wf := finalWorkflow(t, p)
	verdict := fmt.Sprintf("on %s, shard %s\n", wf.Annotations[api.AnnotationReplica], wf.Labels[api.LabelShard])
	if log := p.stderr.String(); wf.Namespace != "new" || !strings.HasSuffix(log, verdict) || strings.Count(log, "not a sandbox") != 1 {
		t.Errorf("in namespace %s:\n%s", wf.Namespace, log)
	}
}

func TestRunShowsAWarningEventOnce(t *testing.T) {
	p := oarlock(t, workflowHead+`  entrypoint: main
  volumes: [{name: v, secret: {secretName: absent}}]
  templates:
  - {name: main, steps: [[{name: load, template: load}]]}
  - {name: load, activeDeadlineSeconds: 5, container: {image: busybox, command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}}
`, "run", "-")
	output := p.start().ends(exitFailed).stdout.String()
	if strings.Count(output, "\nload: FailedMount: MountVolume.SetUp failed for volume \"v\" : secret \"absent\" not found\n") != 1 {
		t.Errorf("the output is:\n%s", output)
	}
}

func TestRunThatIsCutShortLeavesNothing(t *testing.T) {
	// The step's process has no other mark than its argument.
	seconds := fmt.Sprint(1_000_000 + os.Getpid())
	workflow := shellWorkflow("sleep " + seconds + " & while echo tick; do sleep 0.1; done")
	for name, cut := range map[string]func(*testing.T, *program){
		"Ctrl-C while starting": func(t *testing.T, p *program) {
			p.start().await("the control plane", func() bool { return len(p.processes("oarlock-kube")) > 0 })
			must(t, p.Process.Signal(syscall.SIGINT))
			p.ends(130)
		},
		"SIGTERM after a replica died": func(t *testing.T, p *program) {
			p.start().awaitText("| tick")
			must(t, syscall.Kill(p.processes("oarlock-controller\x00")[0], syscall.SIGKILL))
			p.awaitText("replica-0 has stopped, and is started again")
			must(t, p.Process.Signal(syscall.SIGTERM))
			p.ends(143)
		},
		"the cluster dies": func(t *testing.T, p *program) {
			p.start().awaitText("| tick")
			must(t, syscall.Kill(p.processes("oarlock-kube\x00")[0], syscall.SIGKILL))
			p.ends(exitFailed, "stopped: signal: killed")
		},
		"time-out": func(_ *testing.T, p *program) {
			p.Args = append(p.Args, "--timeout", "1s")
			p.start().ends(exitTimeout, "timed out after 1s")
		},
		"closed pipe": func(t *testing.T, p *program) {
			p.Stdout = nil
			pipe, err := p.StdoutPipe()
			must(t, err)
			p.start()
			for lines := bufio.NewScanner(pipe); lines.Scan() && !strings.HasSuffix(lines.Text(), "| tick"); {
				t.Log(lines.Text())
			}
			must(t, pipe.Close())
			p.ends(141)
		},
	} {
		t.Run(name, func(t *testing.T) {
			cut(t, oarlock(t, workflow, "run", "-"))
			if left := findProcesses(func(command, _ string) bool { return command == "sleep\x00"+seconds+"\x00" }); len(left) > 0 {
				t.Errorf("the step's processes %v are still running", left)
			}
		})
	}
}
