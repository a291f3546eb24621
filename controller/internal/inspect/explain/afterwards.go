package explain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/controller/internal/statustext"
	"oarlock.dev/oarlock/internal/clientedit"
)

const (
	// A finished workflow is told of its maxDelays longest waits, among those that took minDelay.
	maxDelays = 3
	minDelay  = 3 * time.Second
)

func (r *run) delay(nodeID string, s stages.Stage) Delay {
	length := cmp.Or(s.End, s.Start).Sub(s.Start).Round(100 * time.Millisecond)
	return Delay{Node: r.pathOf(r.Workflow.Status.Nodes[nodeID]), NodeID: nodeID, Stage: string(s.Kind), Cause: s.Cause, Seconds: length.Seconds()}
}

// delays returns the longest waits of a finished workflow, but for those that its failures tell of.
func delays(r *run, told []Failure) (longest []Delay) {
	var all []Delay
	for id, list := range r.stages {
		for _, s := range list {
			if s.Kind != stages.Running && s.End.Sub(s.Start) >= minDelay {
				all = append(all, r.delay(id, s))
			}
		}
	}
	slices.SortFunc(all, func(a, b Delay) int { return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Node, b.Node)) })
	index := map[[2]string]int{}
	for _, f := range told {
		if f.NeverRan != nil {
			index[[2]string{f.NeverRan.Stage, f.NeverRan.Cause}] = -1
		}
	}
	for _, d := range all {
		key := [2]string{d.Stage, d.Cause}
		if i, seen := index[key]; !seen && len(longest) < maxDelays {
			index[key], longest = len(longest), append(longest, d)
		} else if seen && i >= 0 {
			longest[i].Alike++
		}
	}
	return longest
}

// retry makes a client's edit on a copy of the workflow, and reports what that has dropped. It is nil if there is nothing to retry.
func retry(r *run, causes []Failure) *Rerun {
	if !r.Workflow.Status.Phase.Unsuccessful() || len(r.Workflow.Status.Nodes) == 0 {
		return nil
	}
	wf, rerun := r.copy().Workflow, &Rerun{Client: "argo"}
	edit := func() (map[string]*api.Node, error) { return clientedit.Retry(wf, "", "", metav1.Time{}) }
	if wf.Labels[clientedit.LabelKFPRun] != "" {
		rerun.Client, edit = "kubeflow", func() (map[string]*api.Node, error) { return clientedit.KFPRetry(wf) }
	}
	dropped, err := edit()
	if err != nil {
		rerun.Refusal = err.Error()
		return rerun
	}
	for _, n := range slices.SortedFunc(maps.Values(dropped), byStart) {
		switch {
		case r.tree().byPlace(n) == echo: // Only the last attempt goes on.
		case n.Type.RunsPod() || n.Type == api.TypeSuspend:
			rerun.Again = append(rerun.Again, statustext.WithoutAttempts(r.pathOf(n)))
		case n.Type == api.TypeSkipped:
			rerun.Then = append(rerun.Then, statustext.WithoutAttempts(r.pathOf(n)))
		}
	}
	rerun.Again = unique(rerun.Again)
	for _, n := range wf.Status.Nodes {
		if n.Type.RunsPod() && n.Phase == api.Succeeded && r.tree().byPlace(n) != echo {
			rerun.Kept++
		}
	}
	for _, f := range causes {
		if n := wf.Status.Nodes[f.NodeID]; n != nil && n.Phase.Unsuccessful() {
			rerun.Left = append(rerun.Left, f.Node)
		}
	}
	return rerun
}

func unique(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		again := seen[name]
		seen[name] = true
		return again
	})
}
