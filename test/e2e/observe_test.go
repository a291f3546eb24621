package e2e

import (
	"fmt"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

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

// writer names the replica that last wrote a workflow.
func writer(wf invariants.Workflow) string { return wf.Annotations[api.AnnotationReplica] }

func awaitAlive(ns *rig.Namespace, name, template string) {
	ns.Await(name, "the start of "+template, func(invariants.Workflow) bool { return ns.Alive(name, template) })
}

func awaitDead(ns *rig.Namespace, name, template string) {
	ns.Await(name, "the death of "+template, func(invariants.Workflow) bool { return !ns.Alive(name, template) })
}

func awaitPhase(ns *rig.Namespace, name, node string, phase api.Phase) invariants.Workflow {
	return ns.Await(name, fmt.Sprintf("node %s to be %s", node, phase), func(wf invariants.Workflow) bool { return wf.Node(node).Phase == phase })
}

func awaitMessage(ns *rig.Namespace, name, node, part string) invariants.Workflow {
	return ns.Await(name, fmt.Sprintf("node %s to say %q", node, part), func(wf invariants.Workflow) bool {
		return strings.Contains(wf.Node(node).Message, part)
	})
}

func awaitDeletion(ns *rig.Namespace, name string) invariants.Workflow {
	return ns.Await(name, "the deletion", func(wf invariants.Workflow) bool { return !wf.Deleted.IsZero() })
}

func awaitNoPods(ns *rig.Namespace, name string) {
	ns.Await(name, "the deletion of all pods", func(invariants.Workflow) bool { return len(remaining(ns, name)) == 0 })
}

// remaining returns the workflow's pods that exist.
func remaining(ns *rig.Namespace, name string) (pods []invariants.Pod) {
	for _, p := range ns.Pods(name) {
		if p.Deleted.IsZero() {
			pods = append(pods, p)
		}
	}
	return pods
}

func ungated(p invariants.Pod) bool { return !p.Ungated.IsZero() }

func expectText(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s is %.500q, which lacks %q", what, got, part)
	}
}
