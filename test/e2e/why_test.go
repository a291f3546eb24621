package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// failsUntilMended is the script of the steps whose names begin with "bad".
const failsUntilMended = "[ -e $MARK.mended ]"

var (
	// called finds the steps that are written as <NAME> or <NAME, FIELDS>, each of which has a template of its own name.
	called   = regexp.MustCompile(`<(\w+)([^>]*)>`)
	lastPart = regexp.MustCompile(`(\w+)(\([^.]*)?$`)
)

func nodesOf(failures []controller.Failure) string {
	var nodes []string
	for _, f := range failures {
		nodes = append(nodes, f.Node)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func TestWhyNamesRootFailuresAndForetellsARetry(t *testing.T) {
	const excused = "continueOn: {failed: true}"
	for name, c := range map[string]struct {
		settings, main    string
		others            []string
		roots, passedOver string
		meaning           string
	}{
		"beside-continue-on": {main: "steps: [[<bad1, " + excused + ">, <bad2>]]", roots: "bad2", passedOver: "bad1"},
		"inside-continue-on": {
			main:  "dag: {tasks: [{name: s, " + excused + ", inline: {steps: [[<bad1>]]}}, <bad2>]}",
			roots: "bad2", passedOver: "s.bad1",
		},
		"inline-continue-on": {
			main:  "dag: {tasks: [{name: s, inline: {steps: [[<bad1, " + excused + ">, <bad2>]]}}]}",
			roots: "s.bad2", passedOver: "s.bad1",
		},
		"bad-when": {main: "steps: [[<a>], [<b, when: 'x y ('>]]", roots: "b"},
		"bad-when-in-a-group": {
			main: "steps: [[<a>, <b, when: 'x y ('>]]", roots: "main[0]", meaning: "these steps of the group did not start: a, b",
		},
		"alert-and-exit-handler": {
			settings: "onExit: bad2", others: []string{rig.Shell("bad2", failsUntilMended)},
			main: "dag: {tasks: [<bad1>, <alert, depends: bad1.Failed>, <c, depends: bad1>]}", roots: "bad1 onExit",
		},
		"fallback": {main: "dag: {tasks: [<bad1>, <bad2, depends: bad1.Failed>]}", roots: "bad2", passedOver: "bad1"},
		"hook": {
			main: "steps: [[<a>], [<bad1>]]", settings: "hooks: {h: {expression: 'true', template: hook}}",
			others: []string{"{name: hook, container: {image: busybox, command: ['false']}}"}, roots: "bad1", passedOver: "hooks.h",
		},
		"retried-group": {
			main: "dag: {tasks: [{name: s, template: s}, <z, depends: s>]}", roots: "s(1).bad1",
			others: []string{"{name: s, retryStrategy: {limit: 1}, steps: [[<a>], [<bad1>]]}"},
		},
		"retried-entrypoint": {
			main: "retryStrategy: {limit: 1}, steps: [[{name: s, inline: {steps: [[<a>], [<bad1>]]}}]]", roots: "s.bad1",
		},
		"daemon": {
			main: "steps: [[{name: server, template: server}], [{name: user, template: user}]]", roots: "server",
			others: []string{
				rig.Shell("server", `until [ -e $${MARK%.server}.user ]; do sleep 0.1; done; [ -e $MARK.mended ] && exec sleep 1000`, "daemon: true"),
				rig.Shell("user", `[ -e $${MARK%.user}.server.mended ] || { `+rig.Sleep+`; }`),
			},
		},
		"bad-output": {
			main: `steps: [[<a>]], outputs: {parameters: [{name: p, valueFrom: {expression: "asInt('x')"}}]}`, roots: "bad-output",
		},
		"deadline": {
			settings: "activeDeadlineSeconds: 3", main: "steps: [[{name: pause, inline: {suspend: {}}}]]",
			roots: "pause", meaning: "the workflow's activeDeadlineSeconds of 3 ran out",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ns, templates := sideBySide(t), append([]string{"{name: main, " + c.main + "}"}, c.others...)
			names := []string{"server", "user"}
			for i, written := range slices.Clone(templates) {
				if strings.Contains(written, "container:") {
					continue
				}
				for _, call := range called.FindAllStringSubmatch(written, -1) {
					script := map[bool]string{true: failsUntilMended}[strings.HasPrefix(call[1], "bad")]
					names, templates = append(names, call[1]), append(templates, rig.Shell(call[1], script))
				}
				templates[i] = called.ReplaceAllString(written, "{name: $1, template: $1$2}")
			}
			ns.AwaitEnd(ns.Submit(name, c.settings, templates...))
			e := explained(t, ns, name)
			if nodesOf(e.Failures) != c.roots || nodesOf(e.PassedOver) != c.passedOver || e.Failures[0].Meaning != c.meaning {
				t.Fatalf("the failures are %+v, and it went on after %+v", e.Failures, e.PassedOver)
			}
			expectRetryAsForetold(t, ns, name, names, e)
		})
	}
}

// expectRetryAsForetold mends the root failures, retries a workflow, and checks which of the templates that had run do so again.
func expectRetryAsForetold(t *testing.T, ns *rig.Namespace, name string, templates []string, e controller.Explanation) {
	before, foretold := rig.Runs{}, e.Retry
	for _, template := range templates {
		before[template] = ns.Runs(name, template)
		if !strings.Contains(nodesOf(e.PassedOver), template) {
			ns.Signal(name, template, "mended")
		}
	}
	ns.Do(name, client.Action{Verb: client.Retry})
	if phase := ns.AwaitEnd(name).Status.Phase; phase.Unsuccessful() != (len(foretold.Left) > 0) {
		t.Errorf("the retry has %s, and was to leave %q failed", phase, foretold.Left)
	}
	for template, runs := range before {
		want := 0
		for _, path := range foretold.Again {
			if lastPart.FindStringSubmatch(path)[1] == template {
				want++
			}
		}
		if got := ns.Runs(name, template) - runs; runs > 0 && got != want {
			t.Errorf("%s ran %d more times, and the retry was to run %q", template, got, foretold.Again)
		}
	}
}

// listed returns the names in what `oarlock why` prints for a namespace.
func listed(t *testing.T, ns *rig.Namespace, args ...string) string {
	t.Helper()
	out, err := cluster.Command(t, rig.InRepository("bin/oarlock"), append([]string{"why", "-n", ns.Name, "-o", "json"}, args...)...).Output()
	rig.Check(t, err)
	var entries []struct{ Kind, Name string }
	rig.Check(t, json.Unmarshal(out, &entries))
	var names []string
	for _, e := range entries {
		names = append(names, strings.TrimPrefix(e.Kind+"/"+e.Name, "/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestStuckListsWhatNoReplicaMovesOn(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	first, next := rig.Shell("first", rig.Block), rig.Shell("next", "")
	ns.Submit("healthy", "", steps("first"), first)
	ns.Submit("last", "", steps("first"), first)
	ns.Submit("between", "", steps("first", "next"), first, next)
	ns.Submit("before-a-pause", "", steps("first", "pause"), first, "{name: pause, suspend: {}}")
	ns.Submit("beside", "", "{name: main, dag: {tasks: [{name: long, template: long}, {name: first, template: first}, "+
		"{name: next, template: next, depends: first}]}}", rig.Shell("long", rig.Block), first, next)
	ending := []string{"before-a-pause", "beside", "between", "last"}
	for _, name := range append(ending, "healthy") {
		awaitPhase(ns, name, "first", api.Running)
	}
	awaitPhase(ns, "beside", "long", api.Running)
	if got := listed(t, ns, "--stuck=0s"); got != "" {
		t.Errorf("%s are listed while their pods run", got)
	}
	awaitPhase(ns, ns.Submit("timer", "", steps("pause", "next"), "{name: pause, suspend: {duration: '5'}}", next), "pause", api.Running)

	frozen, owners := fleet.Running(), cluster.Owners(t)
	for _, r := range frozen {
		rig.Check(t, r.Signal(syscall.SIGSTOP))
	}
	defer func() {
		for _, r := range frozen {
			rig.Check(t, r.Signal(syscall.SIGCONT))
		}
		cluster.AwaitNewTerms(t, owners)
	}()
	ended := time.Now().Truncate(time.Second)
	for _, name := range ending {
		ns.Signal(name, "first", "go")
	}
	rig.Await(t, "all but the healthy one to be stuck", func() bool {
		return listed(t, ns, "--stuck=6s") == strings.Join(ending, " ")+" timer"
	})
	for _, name := range append(ending, "timer") {
		waits := explained(t, ns, name).Waits
		if w := waits[len(waits)-1]; w.Kind != "owner" || w.Since.Before(ended) {
			t.Errorf("%s waits on %+v, and could not have gone on before %s", name, waits, ended)
		}
	}
}

func TestWhyFindsWhatItIsGiven(t *testing.T) {
	ns := sideBySide(t)
	for name, zone := range map[string]string{"nightly": "Mars/Olympus", "yearly": "UTC", "b": "UTC"} {
		cron := &unstructured.Unstructured{}
		rig.Check(t, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: %s, kind: CronWorkflow, metadata: {name: %s}, spec: {schedules: ["0 3 29 2 *"],
			timezone: %s, workflowSpec: {entrypoint: main, templates: [{name: main, suspend: {}}]}}}`, api.APIVersion, name, zone), cron))
		_, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(ns.Name).Create(t.Context(), cron, metav1.CreateOptions{})
		rig.Check(t, err)
	}
	// The second begins later and ends sooner, and neither name nor version tells that it is the later.
	ns.Submit("a", "", rig.Shell("main", rig.Block))
	ns.Await("a", "its step", func(wf invariants.Workflow) bool { return len(wf.Status.Nodes) > 0 })
	ns.Expect(ns.Submit("b", "workflowMetadata: {labels: {team: x}}", rig.Shell("main", "")), api.Succeeded)
	ns.Signal("a", "main", "go")
	ns.Expect("a", api.Succeeded)

	for args, want := range map[string]string{
		"a": "a", ns.Name + "/a": "a", "wf/a": "a", "workflow.argoproj.io/a": "a", "@latest": "b", ns.Name + "/@latest": "b",
		"-l team=x": "b", "-l team=y": "", "@latest -l team!=x": "a", "": "", "--stuck": "CronWorkflow/nightly",
		"b": "b", "cronworkflow/b": "CronWorkflow/b", "yearly": "CronWorkflow/yearly", ns.Name + "/yearly": "CronWorkflow/yearly",
		"cwf/" + ns.Name + "/nightly": "CronWorkflow/nightly",
	} {
		if got := listed(t, ns, strings.Fields(args)...); got != want {
			t.Errorf("why %s gives %q, want %q", args, got, want)
		}
	}
	expectText(t, "why", cluster.Oarlock(t, "why", "-n", ns.Name, "nightly"), "Mars/Olympus")
	expectText(t, "why", cluster.Oarlock(t, "why", "-n", "no-such", "--stuck"), "there is no namespace no-such")

	for args, want := range map[string]string{
		"c": `has no workflow "c", and no archive is configured` + "\n", "cronworkflow/a": `has no CronWorkflow "a"`,
		"a/b/c": "names no workflow", "@last": "names no workflow", "--stuck 5m": "write --stuck=5m", "--stuck a": "takes no name",
		"--stuck=-1s": "negative", "-A a": "write NAMESPACE/NAME", "-l a,,": "--selector", "a --database x": "not HOST:PORT",
	} {
		out, err := cluster.Command(t, rig.InRepository("bin/oarlock"), append([]string{"why", "-n", ns.Name}, strings.Fields(args)...)...).CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(string(out), want) {
			t.Errorf("why %s ended with %v, and said %q, want %q", args, err, out, want)
		}
	}
}

func TestWhyTellsAReaderWhatTheWholeWorkflowWaitsOn(t *testing.T) {
	ns := sideBySide(t)
	asReader := "--kubeconfig=" + kubeconfigOf(t, ns, rbacv1.PolicyRule{APIGroups: []string{api.Group}, Resources: []string{"workflows"}, Verbs: []string{"get"}})
	awaitAlive(ns, ns.Submit("holder", takesMutex, rig.Shell("main", rig.Block)), "main")
	awaitQueued(ns, ns.Submit("queued", takesMutex, rig.Shell("main", "")))
	ns.Await(ns.Submit("paused", "suspend: true", rig.Shell("main", "")), "a phase", func(wf invariants.Workflow) bool { return wf.Status.Phase != "" })
	for name, kind := range map[string]string{"queued": "lock", "paused": "person"} {
		if waits := explained(t, ns, name, asReader).Waits; len(waits) != 1 || waits[0].Kind != kind {
			t.Errorf("%s waits on %+v", name, waits)
		}
	}
}
