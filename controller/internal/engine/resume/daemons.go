package resume

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/limit"
	"oarlock.dev/oarlock/controller/internal/engine/retry"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// daemons works out which daemons the rest of a retried workflow may use.
type daemons struct {
	graph *graph.Graph
	plan  *plan.Plan
	root  string
}

// needed returns the daemons of a retried workflow that its remaining steps may use, with the Retry nodes and
// groups around them. They are reopened, unless they lie in an attempt that may never come. Those are removed, and are
// made anew if it does.
func (d daemons) needed() (reopened []*api.Node, removed []string) {
	resumed := map[string]int{}
	for _, n := range d.graph.All() {
		// Only a daemon has an address.
		if n.PodIP == "" || n.Type == api.TypeRetry || n.BoundaryID == "" || !willRun(d.graph, n.BoundaryID) || !d.isNeeded(n) {
			continue
		}
		switch order := d.compareAttempt(n, resumed); {
		case order == 0:
			reopened = append(reopened, d.reopenWithGroups(n)...)
		case order > 0:
			for _, gone := range d.reopenWithGroups(n) {
				removed = append(removed, gone.ID)
			}
		}
	}
	return reopened, removed
}

func (d daemons) reopenWithGroups(n *api.Node) []*api.Node {
	// It has no start time until its turn comes, so that its timeouts count from then.
	daemon := reopen(n)
	daemon.Type, daemon.Phase, daemon.Message, daemon.StartedAt = api.TypePod, api.Pending, statustext.PodQueued.Message(), metav1.Time{}
	daemon.HostNodeName, daemon.Progress = "", ""
	reopened := []*api.Node{daemon}
	for inner := range d.graph.Inside(n) {
		if inner.Type == api.TypeContainer && inner.BoundaryID == n.ID {
			container := reopen(inner)
			container.Phase, container.Progress = api.Pending, ""
			reopened = append(reopened, container)
		}
	}
	for owner := range d.graph.Owners(n) {
		if owner.ID == n.BoundaryID {
			break
		}
		reopened = append(reopened, reopen(owner))
	}
	return reopened
}

// isNeeded reports whether any step that may still run comes after the daemon.
func (d daemons) isNeeded(n *api.Node) bool {
	boundary := d.graph.Get(n.BoundaryID)
	template := calls.StoredTemplate(d.plan, boundary)
	switch {
	case n.Flag.Hooked:
		return false
	case template == nil, template.DAG != nil && template.Graph == nil:
		return true
	case template.DAG == nil:
		return d.workRemains(boundary)
	}
	name := statustext.MemberOf(boundary.Name, n.Name)
	follows := make([]bool, len(template.DAG.Tasks))
	for _, i := range template.Graph.Order {
		step := &template.DAG.Tasks[i].Step
		follows[i] = slices.ContainsFunc(template.Graph.Tasks[i].Needs, func(need int) bool {
			return follows[need] || template.DAG.Tasks[need].Name == name
		})
		if follows[i] && d.stepRemains(boundary.Name, step) {
			return true
		}
	}
	return false
}

// compareAttempt says whether a node is, or lies in, an attempt before (-1) or after (+1) the one at which the run resumes.
// It goes by the node's name, since Kubeflow Pipelines' retry removes the nodes around it. resumed caches that attempt's
// number by the name of the Retry node.
func (d daemons) compareAttempt(n *api.Node, resumed map[string]int) int {
	for name, number := range statustext.AttemptsIn(n.Name, limit.MaxDepth) {
		if _, known := resumed[name]; !known {
			attempts := retry.Kept(d.graph, name)
			if parent := d.graph.Named(name); parent != nil {
				attempts = append(attempts, d.graph.LastAttempt(parent))
			}
			resumed[name] = retry.ResumeAt(name, attempts)
		}
		if order := cmp.Compare(number, resumed[name]); order != 0 {
			return order
		}
	}
	return 0
}

// workRemains reports whether anything may yet start at or inside a node. Being open is
// not enough: a client's retry also reopens nodes that merely lead up to a failed one.
func (d daemons) workRemains(n *api.Node) bool {
	if n == nil || n.Phase.Finished() {
		return n == nil
	}
	if last := d.graph.LastAttempt(n); last != n {
		return d.workRemains(last)
	}
	template := calls.StoredTemplate(d.plan, n)
	switch {
	case template == nil, n.Type != api.TypeSteps && n.Type != api.TypeDAG:
		return true
	case template.DAG != nil:
		return slices.ContainsFunc(template.DAG.Tasks, func(t spec.Task) bool { return d.stepRemains(n.Name, &t.Step) })
	}
	for i, steps := range template.Steps {
		name := statustext.GroupName(n.Name, i)
		if group := d.graph.Named(name); group == nil ||
			!group.Phase.Finished() && slices.ContainsFunc(steps, func(step spec.Step) bool { return d.stepRemains(name, &step) }) {
			return true
		}
	}
	return false
}

// stepRemains is workRemains for a step or task, with its exit hook.
func (d daemons) stepRemains(within string, step *spec.Step) bool {
	name := statustext.MemberName(within, step.Name)
	n := d.graph.Named(name)
	if d.workRemains(n) {
		return true
	}
	_, hasExitHook := calls.ExitHook(step.OnExit, step.Hooks)
	return hasExitHook && !step.Loops() && n.Phase.Completed() && willRun(d.graph, api.NodeID(d.root, statustext.ExitHookName(name)))
}
