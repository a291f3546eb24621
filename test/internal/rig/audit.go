package rig

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
)

const (
	// maxReports keeps the output readable when one fault hits hundreds of workflows.
	maxReports = 5
	// maxLogLines is how much of each replica's log a failed test shows.
	maxLogLines = 15
)

// audit checks what a test leaves behind, and removes it.
func (n *Namespace) audit(ctx context.Context) {
	if !n.t.Failed() {
		n.awaitNoPod("is still held or running after its workflow's end", func(p invariants.Pod) bool {
			wf := n.Workflow(p.Labels[api.LabelWorkflow])
			return wf.Status.Phase.Finished() && !cleanedUp(p.Pod)
		})
	}
	for _, name := range n.Names() {
		if err := n.WorkflowAPI.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			n.t.Error(err)
		}
	}
	if !n.t.Failed() {
		n.awaitNoPod("outlived its workflow", func(invariants.Pod) bool { return true })
	}
	faults := n.Faults()
	for _, fault := range faults[:min(len(faults), maxReports)] {
		n.t.Error(fault)
	}
	if n.t.Failed() && n.cluster.Embedded() {
		n.showLogs()
	}
}

func cleanedUp(p *corev1.Pod) bool {
	ended := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	return ended && len(p.Spec.SchedulingGates) == 0 && len(p.Finalizers) == 0
}

func (n *Namespace) awaitNoPod(complaint string, unwanted func(invariants.Pod) bool) {
	var left []invariants.Pod
	eventually(func() bool {
		left = slices.DeleteFunc(n.Pods(""), func(p invariants.Pod) bool { return !p.Deleted.IsZero() || !unwanted(p) })
		return len(left) == 0
	})
	for _, p := range left[:min(len(left), maxReports)] {
		n.t.Errorf("%s %s", describePod(p), complaint)
	}
}

// showLogs prints the replicas' last log lines about this namespace.
func (n *Namespace) showLogs() {
	for _, r := range n.cluster.fleet.Running() {
		text, _ := os.ReadFile(r.LogPath())
		lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !strings.Contains(line, n.Name) })
		if len(lines) > 0 {
			n.t.Logf("%s said:\n%s", r.Name(), strings.Join(lines[max(0, len(lines)-maxLogLines):], "\n"))
		}
	}
}

// Describe returns a workflow's state, nodes and pods, for the message of a failure.
func (n *Namespace) Describe(name string) string {
	wf := n.Workflow(name)
	var nodes []string
	for _, node := range wf.Status.Nodes {
		nodes = append(nodes, fmt.Sprintf("  %.200s: %s %s %.400q", node.Name, node.Type, node.Phase, node.Message))
	}
	slices.Sort(nodes)
	lines := append([]string{fmt.Sprintf("workflow %s: %s %q", name, wf.Status.Phase, wf.Status.Message)},
		nodes[:min(len(nodes), 10*maxReports)]...)
	for _, p := range n.Pods(name) {
		lines = append(lines, "  "+describePod(p))
	}
	return strings.Join(lines, "\n")
}

func describePod(p invariants.Pod) string {
	return fmt.Sprintf("pod %s (%s, gates %v, finalizers %v, started %t, deleting %t, gone %t)",
		p.Name, p.Status.Phase, p.Spec.SchedulingGates, p.Finalizers, !p.Started.IsZero(), p.DeletionTimestamp != nil, !p.Deleted.IsZero())
}
