package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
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
	t.Run("addresses", c.testAddresses)
	t.Run("why", c.testWhy)
	t.Run("only what may be is applied", c.testWhatIsApplied)
	t.Run("shards --watch and run --trace", c.testWatchAndTrace)
	t.Run("timeline and diff", c.testTimelineAndDiff)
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

func (c upCluster) testAddresses(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	must(t, err)
	banner := c.stdout.String()
	if !regexp.MustCompile(`API server +` + regexp.QuoteMeta(config.Host) + `\n`).MatchString(banner) {
		t.Errorf("%s is not in:\n%s", config.Host, banner)
	}
	for part, want := range map[string]int{"replica-0": http.StatusOK, "Artifacts": http.StatusForbidden} {
		address := regexp.MustCompile(part + ` +(http://127\.0\.0\.1:\S+)`).FindStringSubmatch(banner)
		if address == nil {
			t.Fatalf("%s is not in:\n%s", part, banner)
		}
		response, err := http.Get(address[1])
		must(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s answers %s", address[1], response.Status)
		}
	}
}

func (c upCluster) testWhatIsApplied(t *testing.T) {
	const (
		settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n---\n"
		broken   = "apiVersion: argoproj.io/v1alpha1\nkind: WorkflowTemplate\nmetadata: {name: broken}\n" +
			"spec: {templates: [{name: a, steps: [[{name: b, template: no-such}]]}]}\n---\n"
		cron = "apiVersion: argoproj.io/v1alpha1\nkind: CronWorkflow\nmetadata: {name: often}\n" +
			"spec:\n  schedules: ['* * * * *']\n  workflowSpec:\n    workflowTemplateRef: {name: shared}\n    entrypoint: say\n"
	)
	run := func(stdin string, args ...string) *program {
		return c.command(t, stdin, append([]string{"run", "-", "-p", "a=1", "-p", "b=2"}, args...)...).start()
	}
	run(settings+broken+shellWorkflow("true")).ends(exitBadInput, "no-such")
	run(settings+sharedTemplate+cron, "--stub", "*").ends(exitBadInput, "would replace it")
	run(settings+cron, "--stub", "*").ends(exitBadInput, "cannot stub WorkflowTemplate shared")
	if p := run(cron, "-p", "c=3").ends(0, "| 1 2\n"); p.stderr.String() != "stdin: warning: nothing uses the parameter \"c\"\n" {
		t.Errorf("stderr has: %s", &p.stderr)
	}

	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	must(t, err)
	client, err := dynamic.NewForConfig(config)
	must(t, err)
	for name, resource := range map[string]schema.GroupVersionResource{
		"settings": {Version: "v1", Resource: "configmaps"},
		"broken":   {Group: api.Group, Version: api.Version, Resource: "workflowtemplates"},
		"often":    {Group: api.Group, Version: api.Version, Resource: "cronworkflows"},
	} {
		if _, err := client.Resource(resource).Namespace("default").Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("%s was applied (%v)", name, err)
		}
	}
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
