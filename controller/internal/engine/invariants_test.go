package engine_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
)

// check holds a reconcile to all that is promised of every reconcile, and commits it.
func (w *world) check(kept *turn) {
	w.t.Helper()
	before, after := decode(w.t, w.stored), encode(w.t, w.wf())
	freshRun := engine.Load(decode(w.t, w.stored), w.cfg)
	fresh := w.takeTurn(freshRun)
	if got := encode(w.t, freshRun.Workflow()); !bytes.Equal(after, got) {
		w.t.Fatalf("a fresh Run wrote something else (-kept +fresh):\n%s\n%s", cmp.Diff(decode(w.t, after), decode(w.t, got)), w.tree())
	}
	// A fresh Run has to ask again for what the kept one has read.
	a, b := kept.decision, fresh.decision
	if a.Needs, b.Needs = nil, nil; !reflect.DeepEqual(a, b) && !bytes.Equal(encode(w.t, a), encode(w.t, b)) {
		w.t.Fatalf("a fresh Run decided otherwise (-kept +fresh):\n%s\n%s", cmp.Diff(a, b), w.tree())
	}
	_, marked := before.Annotations[api.AnnotationFinished]
	retried := marked || before.Status.Phase == ""
	switch changed := !bytes.Equal(w.stored, after); {
	case changed != a.Changed && len(a.Start) == 0:
		w.t.Fatalf("Changed is %t, with this change:\n%s", a.Changed, cmp.Diff(before, decode(w.t, after)))
	case w.run.Steps() != engine.CountSteps(w.wf()):
		w.t.Fatalf("the Run counts %+v, and the nodes show %+v:\n%s", w.run.Steps(), engine.CountSteps(w.wf()), w.tree())
	case a.Stuck:
		w.t.Fatalf("the run was stuck:\n%s", w.tree())
	case !w.finished() && len(a.Waits) == 0:
		w.t.Fatalf("the run names no wait:\n%s", w.tree())
	case !retried:
		w.checkNothingWentBack(before, w.wf())
	}
	for id := range kept.created {
		if old := before.Status.Nodes[id]; old != nil && !old.AwaitsPod() && !retried && w.pods[id].fact.Pod != nil && w.pods[id].stage != 2 {
			w.t.Fatalf("%s got a second pod", old.Name)
		}
	}
	if w.finished() {
		w.checkEnd()
	}
	w.stored = after
}

func (w *world) checkNothingWentBack(before, after *api.Workflow) {
	w.t.Helper()
	for id, old := range before.Status.Nodes {
		n := after.Status.Nodes[id]
		if n == nil {
			w.t.Fatalf("%s has gone", old.Name)
		}
		if !old.Phase.Finished() {
			continue
		}
		allowed := *n
		if len(n.Children) > len(old.Children) {
			allowed.Children = slices.Clip(n.Children[:len(old.Children)])
		}
		if allowed.Progress = old.Progress; !bytes.Equal(encode(w.t, old), encode(w.t, &allowed)) {
			w.t.Fatalf("the finished node %s changed:\n%s", old.Name, cmp.Diff(old, n))
		}
	}
}

// checkEnd checks what clients need of a finished workflow.
func (w *world) checkEnd() {
	w.t.Helper()
	wf := w.wf()
	hasParent := map[string]bool{wf.Name: true, api.NodeID(wf.Name, wf.Name+".onExit"): true}
	for _, n := range wf.Status.Nodes {
		if !n.Phase.Finished() || n.Daemoned || n.FinishedAt.IsZero() {
			w.t.Fatalf("%s is left open:\n%s", n.Name, w.tree())
		}
		for i, id := range n.Children {
			if hasParent[id] = true; wf.Status.Nodes[id] == nil || slices.Contains(n.Children[:i], id) {
				w.t.Fatalf("%s has the missing or repeated child %s", n.Name, id)
			}
		}
	}
	for id, n := range wf.Status.Nodes {
		if !hasParent[id] {
			w.t.Fatalf("%s has no parent:\n%s", n.Name, w.tree())
		}
		if want := downstreamProgress(wf, n); want != "0/0" && n.Progress != want && !doesWork(n) {
			w.t.Fatalf("%s has progress %s, want %s", n.Name, n.Progress, want)
		}
	}
}

func doesWork(n *api.Node) bool {
	return n.Type == api.TypePod || n.Type == api.TypeContainer || n.Type == api.TypeSuspend
}

// downstream returns the IDs that edges lead to from a node.
func downstream(wf *api.Workflow, n *api.Node) map[string]bool {
	reached := map[string]bool{}
	for queue := slices.Clone(n.Children); len(queue) > 0; queue = queue[1:] {
		if child := wf.Status.Nodes[queue[0]]; child != nil && !reached[child.ID] {
			reached[child.ID] = true
			queue = append(queue, child.Children...)
		}
	}
	return reached
}

func downstreamProgress(wf *api.Workflow, n *api.Node) string {
	var done, total int
	for id := range downstream(wf, n) {
		if child := wf.Status.Nodes[id]; doesWork(child) {
			if total++; strings.HasPrefix(child.Progress, "1/") {
				done++
			}
		}
	}
	return fmt.Sprintf("%d/%d", done, total)
}
