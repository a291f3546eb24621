package e2e

import (
	"fmt"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

// sideBySide starts a test that shares the replicas with others.
func sideBySide(t *testing.T) *rig.Namespace {
	t.Helper()
	t.Parallel()
	return cluster.Namespace(t)
}

// A chain makes the template "main", which makes calls one after another. A call is a template's
// name, perhaps followed by a comma and more fields in YAML. In those, "@" is "steps" or "tasks".
type chain func(calls ...string) string

var chains = map[string]chain{"steps": steps, "dag": dag}

func steps(calls ...string) string {
	var groups []string
	for _, call := range calls {
		name, fields, _ := strings.Cut(call, ",")
		groups = append(groups, fmt.Sprintf("[{name: %s, template: %[1]s, %s}]", name, strings.ReplaceAll(fields, "@", "steps")))
	}
	return "{name: main, steps: [" + strings.Join(groups, ", ") + "]}"
}

func dag(calls ...string) string {
	var tasks []string
	previous := ""
	for _, call := range calls {
		name, fields, _ := strings.Cut(call, ",")
		tasks = append(tasks, fmt.Sprintf("{name: %s, template: %[1]s, dependencies: [%s], %s}", name, previous, strings.ReplaceAll(fields, "@", "tasks")))
		previous = name
	}
	return "{name: main, dag: {tasks: [" + strings.Join(tasks, ", ") + "]}}"
}

// takesIn declares the input that passes fills.
const takesIn = "inputs: {parameters: [{name: in}]}"

func passes(value string) string {
	return fmt.Sprintf("arguments: {parameters: [{name: in, value: %q}]}", value)
}

// givesOut declares an output that is read from /tmp/out.
const givesOut = "outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}"

// input returns the value of a node's first input.
func input(n *api.Node) string {
	if n.Inputs == nil {
		return ""
	}
	return firstValue(n.Inputs.Parameters)
}

// output returns the value of a node's first output parameter.
func output(n *api.Node) string {
	if n.Outputs == nil {
		return ""
	}
	return firstValue(n.Outputs.Parameters)
}

func firstValue(parameters []api.Parameter) string {
	if len(parameters) == 0 || parameters[0].Value == nil {
		return ""
	}
	return string(*parameters[0].Value)
}

func awaitAlive(ns *rig.Namespace, name, template string) {
	ns.Await(name, "the start of "+template, func(witness.Workflow) bool { return ns.Alive(name, template) })
}

func awaitDead(ns *rig.Namespace, name, template string) {
	ns.Await(name, "the death of "+template, func(witness.Workflow) bool { return !ns.Alive(name, template) })
}

func awaitPhase(ns *rig.Namespace, name, node string, phase api.Phase) witness.Workflow {
	return ns.Await(name, fmt.Sprintf("node %s to be %s", node, phase), func(wf witness.Workflow) bool { return wf.Node(node).Phase == phase })
}

func awaitMessage(ns *rig.Namespace, name, node, part string) witness.Workflow {
	return ns.Await(name, fmt.Sprintf("node %s to say %q", node, part), func(wf witness.Workflow) bool {
		return strings.Contains(wf.Node(node).Message, part)
	})
}

func awaitNoPods(ns *rig.Namespace, name string) {
	ns.Await(name, "the deletion of all pods", func(witness.Workflow) bool { return len(remaining(ns, name)) == 0 })
}

// remaining returns the workflow's pods that exist.
func remaining(ns *rig.Namespace, name string) (pods []witness.Pod) {
	for _, p := range ns.Pods(name) {
		if p.Deleted.IsZero() {
			pods = append(pods, p)
		}
	}
	return pods
}

func expectText(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s is %.500q, which lacks %q", what, got, part)
	}
}

// writer names the replica that last wrote a workflow.
func writer(wf witness.Workflow) string { return wf.Annotations[api.AnnotationReplica] }
