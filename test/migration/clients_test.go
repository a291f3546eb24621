package migration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// The pipeline runs make, two items, gate, perhaps ask, and use, and then its exit handler. Its last step succeeds only if it
// still sees a global output, a parameter of the template, one of workflowDefaults, and a variable of templateDefaults.
const (
	parameters = `arguments: {parameters: [{name: day, value: monday}, {name: code, value: "0"}, {name: hold, value: "0"}, {name: answer, value: none}]}`
	defaults   = "spec: {arguments: {parameters: [{name: site, value: here}]}}"
	// The CLI validates with no knowledge of workflowDefaults, but passes over expressions.
	useScript = `[ "{{workflow.outputs.parameters.made}} {{workflow.parameters.day}} {{=workflow.parameters.site}} $SHARED" = "monday monday here set" ]`
	askStep   = `template: ask, when: "{{workflow.parameters.answer}} != none"`
)

var leafTemplates = []string{
	rig.Shell("make", "echo {{workflow.parameters.day}} >/tmp/out", "outputs: {parameters: [{name: out, globalName: made, valueFrom: {path: /tmp/out}}]}"),
	rig.Shell("item", ""),
	rig.Shell("gate", "if [ {{workflow.parameters.hold}} = 1 ]; then "+rig.Block+"; fi; exit {{workflow.parameters.code}}"),
	"{name: ask, suspend: {}, outputs: {parameters: [{name: answer, globalName: answer, valueFrom: {supplied: {}}}]}}",
	rig.Shell("use", useScript),
	rig.Shell("last", ""),
}

// A pipeline is one way to write that.
type pipeline struct {
	main, templateDefaults string
	// shared makes it a WorkflowTemplate.
	shared bool
}

func pipelines() map[string]pipeline {
	const (
		steps = `{name: main, steps: [[{name: make, template: make}], [{name: items, template: item, withItems: [1, 2]}],
			[{name: gate, template: gate}], [{name: ask, ` + askStep + `}], [{name: use, template: use}]]}`
		dag = `{name: main, dag: {tasks: [{name: make, template: make}, {name: items, template: item, withItems: [1, 2], depends: make},
			{name: gate, template: gate, depends: items}, {name: ask, ` + askStep + `, depends: gate}, {name: use, template: use, depends: ask}]}}`
	)
	return map[string]pipeline{
		"steps from a template":         {main: steps, shared: true},
		"a retried DAG from a template": {main: dag, shared: true, templateDefaults: "retryStrategy: {limit: 0}"},
		"a DAG from a file":             {main: dag},
	}
}

// user is somebody with the CLI, a namespace and a pipeline.
type user struct {
	*rig.Namespace
	t *testing.T
	// source is what follows `argo submit`.
	source []string
}

func newUser(t *testing.T, p pipeline) user {
	u := user{Namespace: cluster.Namespace(t), t: t}
	u.Client = client.CLI{Binary: program(t, "argo"), Kubeconfig: cluster.Kubeconfig(), Namespace: u.Name}
	settings := fmt.Sprintf("%s, onExit: last, %s, templateDefaults: {container: {env: [{name: SHARED, value: set}]}, %s}",
		parameters, lock("mutex", "name: '{{workflow.name}}'", argo3(t, "argo")), p.templateDefaults)
	object := u.Object("pipeline", settings, append([]string{p.main}, leafTemplates...)...)
	u.source = []string{"--from", "workflowtemplate/pipeline"}
	if p.shared {
		object.SetKind(api.KindWorkflowTemplate)
		u.argo("template", "create", u.file(object))
	} else {
		u.source = []string{u.file(object)}
	}
	return u
}

func (u user) argo(args ...string) {
	u.t.Helper()
	runArgo(u.t, u.Name, nil, args...)
}

func (u user) file(object *unstructured.Unstructured) string {
	text, err := object.MarshalJSON()
	rig.Check(u.t, err)
	path := filepath.Join(u.t.TempDir(), "object.json")
	rig.Check(u.t, os.WriteFile(path, text, 0o600))
	return path
}

func (u user) submit(name string, parameters ...string) string {
	u.t.Helper()
	args := append([]string{"submit", "--name", name}, u.source...)
	for _, parameter := range parameters {
		args = append(args, "--parameter", parameter)
	}
	u.argo(args...)
	return name
}

// submitHeld returns once the workflow waits in its step gate.
func (u user) submitHeld(name string) string {
	u.t.Helper()
	u.Await(u.submit(name, "hold=1"), "its gate", func(invariants.Workflow) bool { return u.Alive(name, "gate") })
	return name
}

func (u user) submitAsking(name string) string {
	u.t.Helper()
	u.awaitQuestion(u.submit(name, "answer=wanted"))
	return name
}

func (u user) awaitQuestion(name string) {
	u.t.Helper()
	u.Await(name, "its question", func(wf invariants.Workflow) bool {
		for _, n := range wf.Status.Nodes {
			if n.Type == api.TypeSuspend && n.Phase == api.Running && wf.Annotations[api.AnnotationFinished] == "" {
				return true
			}
		}
		return false
	})
}

func (u user) expect(name string, phase api.Phase, runs rig.Runs) {
	u.t.Helper()
	u.Expect(name, phase)
	u.ExpectRuns(name, runs)
}

// restart runs a step of a workflow that has succeeded again, with all that follows it.
func (u user) restart(name, step string) {
	u.t.Helper()
	if strings.HasPrefix(argoVersion, "3.4") {
		u.t.Skip("the CLI of Argo 3.4 retries no workflow that has succeeded")
	}
	u.Do(name, client.Action{Verb: client.Retry, Selector: "displayName=" + step})
}

func (u user) answer(name, value string) {
	u.t.Helper()
	u.Do(name, client.Action{Verb: client.NodeSet, Selector: "templateName=ask", Parameter: "answer=" + value})
	u.Do(name, client.Action{Verb: client.Resume, Selector: "templateName=ask"})
	for _, output := range u.Expect(name, api.Succeeded).Status.Outputs.Parameters {
		if output.Name == "answer" && string(*output.Value) == value {
			return
		}
	}
	u.t.Errorf("the global output answer of %s is not %s", name, value)
}

var actions = map[string]func(u user){
	"retry with a parameter": func(u user) {
		u.Expect(u.submit("retried", "code=1"), api.Failed)
		u.expect(u.Do("retried", client.Action{Verb: client.Retry}), api.Failed, rig.Runs{"make": 1, "gate": 2, "use": 0, "last": 2})
		u.expect(u.Do("retried", client.Action{Verb: client.Retry, Parameter: "code=0"}), api.Succeeded, rig.Runs{"make": 1, "gate": 3, "use": 1, "last": 3})
	},
	"restart a success": func(u user) {
		u.Expect(u.submit("restarted"), api.Succeeded)
		u.restart("restarted", "gate")
		u.expect("restarted", api.Succeeded, rig.Runs{"make": 1, "item": 2, "gate": 2, "use": 2, "last": 2})
	},
	"resubmit": func(u user) {
		u.Expect(u.submit("original", "code=1"), api.Failed)
		fresh := u.Do("original", client.Action{Verb: client.Resubmit, Parameter: "code=0"})
		u.expect(fresh, api.Succeeded, rig.Runs{"make": 1, "item": 2, "gate": 1, "use": 1, "last": 1})
		memoized := u.Do("original", client.Action{Verb: client.Resubmit, Parameter: "code=0", Memoized: true})
		u.expect(memoized, api.Succeeded, rig.Runs{"make": 0, "item": 0, "gate": 1, "use": 1, "last": 1})
	},
	"stop, and retry": func(u user) {
		u.expect(u.Do(u.submitHeld("stopped"), client.Action{Verb: client.Stop}), api.Failed, rig.Runs{"use": 0, "last": 1})
		u.expect(u.Do("stopped", client.Action{Verb: client.Retry, Parameter: "hold=0"}), api.Succeeded, rig.Runs{"make": 1, "gate": 2, "use": 1, "last": 2})
	},
	"terminate, and resubmit": func(u user) {
		u.expect(u.Do(u.submitHeld("terminated"), client.Action{Verb: client.Terminate}), api.Failed, rig.Runs{"use": 0, "last": 0})
		again := u.Do("terminated", client.Action{Verb: client.Resubmit, Parameter: "hold=0", Memoized: true})
		u.expect(again, api.Succeeded, rig.Runs{"make": 0, "gate": 1, "use": 1, "last": 1})
	},
	"suspend and resume": func(u user) {
		name := u.Do(u.submitHeld("suspended"), client.Action{Verb: client.Suspend})
		u.Signal(name, "gate", "go")
		wf := u.Await(name, "the end of its gate", func(wf invariants.Workflow) bool { return wf.Status.Progress == "4/4" })
		u.ExpectRuns(name, rig.Runs{"use": 0})
		if wf.Status.Synchronization == nil || len(wf.Status.Synchronization.Mutex.Holding) != 1 {
			u.t.Errorf("it has lost its mutex: %+v", wf.Status.Synchronization)
		}
		u.expect(u.Do(name, client.Action{Verb: client.Resume}), api.Succeeded, rig.Runs{"make": 1, "gate": 1, "use": 1, "last": 1})
	},
	"node set, and ask again": func(u user) {
		u.answer(u.submitAsking("answered"), "first")
		u.restart("answered", "ask")
		u.awaitQuestion("answered")
		u.answer("answered", "second")
		u.ExpectRuns("answered", rig.Runs{"gate": 1, "use": 2})
	},
	"stop a node": func(u user) {
		u.Do(u.submitAsking("declined"), client.Action{Verb: client.Stop, Selector: "templateName=ask", Message: "not today"})
		u.expect("declined", api.Failed, rig.Runs{"use": 0, "last": 1})
	},
	"delete": func(u user) {
		u.Do(u.submitHeld("deleted"), client.Action{Verb: client.Delete})
		rig.Await(u.t, "the step's end", func() bool { return !u.Alive("deleted", "gate") })
		u.ExpectRuns("deleted", rig.Runs{"use": 0, "last": 0})
	},
}

func tryActions(t *testing.T, p pipeline) {
	u := newUser(t, p)
	for name, act := range actions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			act(user{Namespace: u.For(t), t: t, source: u.source})
		})
	}
}

func TestClientActions(t *testing.T) {
	prepare(t, map[string]string{"workflowDefaults": defaults})
	for name, p := range pipelines() {
		t.Run(name, func(t *testing.T) { tryActions(t, p) })
	}
}

// A client rewrites the stored spec in its own version's form, which must not count as a change to it.
func TestClientActionsUnderSecureTemplateReferencing(t *testing.T) {
	prepare(t, map[string]string{"workflowDefaults": defaults, "workflowRestrictions": "templateReferencing: Secure\n"})
	tryActions(t, pipelines()["steps from a template"])
}

func TestCronActions(t *testing.T) {
	prepare(t, map[string]string{"workflowDefaults": defaults})
	u := newUser(t, pipelines()["steps from a template"])
	schedule := `"schedules": ["@every 5s"]`
	if argo3(t, "argo") {
		schedule = `"schedule": "@every 5s"`
	}
	var object unstructured.Unstructured
	rig.Check(t, object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": %q, "kind": "CronWorkflow", "metadata": {"name": "tick"},
		"spec": {%s, "suspend": true, "concurrencyPolicy": "Forbid", "workflowSpec": {"workflowTemplateRef": {"name": "pipeline"}}}}`, api.APIVersion, schedule)))
	u.argo("cron", "create", u.file(&object))
	skipped := func() int {
		live, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(u.Name).Get(t.Context(), "tick", metav1.GetOptions{})
		rig.Check(t, err)
		return strings.Count(live.GetAnnotations()[api.AnnotationSkipped], "Suspended")
	}
	// The CLI makes no second try after a conflict with the controller's record of a scheduled time.
	change := func(verb string) {
		rig.Await(t, "argo cron "+verb, func() bool {
			return cluster.Command(t, program(t, "argo"), "cron", verb, "tick", "--namespace", u.Name).Run() == nil
		})
	}

	rig.Await(t, "a skipped scheduled time", func() bool { return skipped() > 0 })
	if names := u.Names(); len(names) > 0 {
		t.Fatalf("it made %v while it was suspended", names)
	}
	change("resume")
	rig.Await(t, "a workflow", func() bool { return len(u.Names()) > 0 })
	before := skipped()
	change("suspend")
	rig.Await(t, "another skipped scheduled time", func() bool { return skipped() > before })
	u.argo("submit", "--from", "cronwf/tick", "--name", "by-hand")
	u.CatchUp("by-hand")
	for _, name := range u.Names() {
		u.expect(name, api.Succeeded, rig.Runs{"use": 1})
	}
	u.argo("cron", "delete", "tick")
}
