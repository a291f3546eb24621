package rig

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
)

// CatchUp waits until the checker has seen the workflow as it is now.
func (n *Namespace) CatchUp(name string) {
	n.t.Helper()
	live, err := n.WorkflowAPI.Get(n.t.Context(), name, metav1.GetOptions{})
	Check(n.t, err)
	n.Await(name, "its latest version", func(wf invariants.Workflow) bool { return hasReached(wf, live) })
}

// LatestPods is Pods, once the checker has seen the workflow's pods as they are now.
// Pods have a watch of their own, which may lag behind that of workflows.
func (n *Namespace) LatestPods(name string) (seen []invariants.Pod) {
	n.t.Helper()
	live, err := n.PodAPI.List(n.t.Context(), metav1.ListOptions{LabelSelector: api.LabelWorkflow + "=" + name})
	Check(n.t, err)
	n.Await(name, "its pods' latest versions", func(invariants.Workflow) bool {
		seen = n.Pods(name)
		return !slices.ContainsFunc(live.Items, func(now corev1.Pod) bool {
			return !slices.ContainsFunc(seen, func(p invariants.Pod) bool { return p.UID == now.UID && hasReached(p, &now) })
		})
	})
	return seen
}

func hasReached(seen, live metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), live.GetResourceVersion())
	return err == nil && order >= 0
}

// Waits returns the checker's Waits, once it has seen the exit of each step that succeeded.
func (n *Namespace) Waits(name string) []invariants.Wait {
	n.t.Helper()
	n.Await(name, "its pods' exits", func(wf invariants.Workflow) bool {
		exited := map[string]bool{}
		for _, p := range n.Pods(name) {
			if !p.Exited.IsZero() {
				exited[p.Annotations[api.AnnotationNodeID]] = true
			}
		}
		for id, node := range wf.Status.Nodes {
			if node.Type == api.TypePod && node.Phase == api.Succeeded && !exited[id] {
				return false
			}
		}
		return true
	})
	return n.Checker.Waits(name)
}

// Await returns the workflow once a condition holds of it. It waits longer for a workflow that keeps changing.
func (n *Namespace) Await(name, what string, holds func(invariants.Workflow) bool) (wf invariants.Workflow) {
	n.t.Helper()
	start := time.Now()
	for range maxExtensions {
		version := n.Workflow(name).ResourceVersion
		if eventually(func() bool { wf = n.Workflow(name); return holds(wf) }) {
			return wf
		}
		if wf.ResourceVersion == version {
			break
		}
	}
	n.t.Fatalf("waited %s for %s of %s", time.Since(start).Round(time.Second), what, n.Describe(name))
	return wf
}

// AwaitEnd returns the workflow once it has finished.
func (n *Namespace) AwaitEnd(name string) invariants.Workflow {
	n.t.Helper()
	return n.Await(name, "the end", func(wf invariants.Workflow) bool { return wf.Status.Phase.Finished() })
}

// Expect returns the workflow once it has finished, and ends the test unless that is in the given phase.
func (n *Namespace) Expect(name string, phase api.Phase) invariants.Workflow {
	n.t.Helper()
	wf := n.AwaitEnd(name)
	if wf.Status.Phase != phase {
		n.t.Fatalf("want %s, got %s", phase, n.Describe(name))
	}
	return wf
}

// AwaitPod returns the workflow's oldest pod of which a condition holds, once there is one.
func (n *Namespace) AwaitPod(name, what string, holds func(invariants.Pod) bool) (found invariants.Pod) {
	n.t.Helper()
	n.Await(name, what, func(invariants.Workflow) bool {
		for _, found = range n.Pods(name) {
			if holds(found) {
				return true
			}
		}
		return false
	})
	return found
}
