package engine

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/plan"
	"oarlock.dev/oarlock/controller/internal/spec"
)

// neededDaemons returns, reopened, the daemons of a retried workflow that its remaining
// steps may use, with the Retry nodes and groups around them.
func (p *pass) neededDaemons() []*api.Node {
	var reopened []*api.Node
	for _, n := range p.graph.All() {
		// Only a daemon has an address.
		if n.PodIP == "" || n.Type == api.TypeRetry || n.BoundaryID == "" || !p.willRun(n.BoundaryID) || !p.daemonNeeded(n) {
			continue
		}
		// It has no start time until its turn comes, so that its timeouts count from then.
		daemon := reopen(n)
		daemon.Type, daemon.Phase, daemon.Message, daemon.StartedAt = api.TypePod, api.Pending, queued, metav1.Time{}
		daemon.HostNodeName, daemon.Progress = "", ""
		reopened = append(reopened, daemon)
		for inner := range p.graph.Inside(n) {
			if inner.Type == api.TypeContainer && inner.BoundaryID == n.ID {
				container := reopen(inner)
				container.Phase, container.Progress = api.Pending, ""
				reopened = append(reopened, container)
			}
		}
		for owner := range p.graph.Owners(n) {
			if owner.ID == n.BoundaryID {
				break
			}
			reopened = append(reopened, reopen(owner))
		}
	}
	return reopened
}

func (p *pass) daemonNeeded(n *api.Node) bool {
	boundary := p.graph.Get(n.BoundaryID)
	template := p.storedTemplate(boundary)
	switch {
	case n.Flag.Hooked, p.inEarlierAttempt(n):
		return false
	case template == nil, template.DAG != nil && template.Graph == nil:
		return true
	case template.DAG == nil:
		return p.workRemains(boundary)
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(n.Name, boundary.Name+"."), "(")
	follows := make([]bool, len(template.DAG.Tasks))
	for _, i := range template.Graph.Order {
		step := &template.DAG.Tasks[i].Step
		follows[i] = slices.ContainsFunc(template.Graph.Tasks[i].Needs, func(need int) bool {
			return follows[need] || template.DAG.Tasks[need].Name == name
		})
		if follows[i] && p.stepRemains(boundary.Name, step) {
			return true
		}
	}
	return false
}

// inEarlierAttempt reports whether a node is, or lies in, an attempt that another has followed.
func (p *pass) inEarlierAttempt(n *api.Node) bool {
	for owner := range p.graph.Owners(n) {
		if owner.Type == api.TypeRetry && numberOf(owner.Name, n) >= 0 && p.lastAttempt(owner) != n {
			return true
		}
		n = owner
	}
	return false
}

// storedTemplate returns the template that a node names, or nil if only its caller knows it.
func (p *pass) storedTemplate(n *api.Node) *plan.Template {
	if n == nil || n.TemplateName == "" && n.TemplateRef == nil {
		return nil
	}
	step := &spec.Step{Template: n.TemplateName, TemplateRef: n.TemplateRef}
	template, _, _ := p.plan.Resolve(plan.ParseScope(n.TemplateScope), step, noLibrary)
	return template
}

// workRemains reports whether anything may yet start at or inside a node. Being open is
// not enough: a client's retry also reopens nodes that merely lead up to a failed one.
func (p *pass) workRemains(n *api.Node) bool {
	if n == nil || n.Phase.Finished() {
		return n == nil
	}
	if last := p.lastAttempt(n); last != n {
		return p.workRemains(last)
	}
	template := p.storedTemplate(n)
	switch {
	case template == nil, n.Type != api.TypeSteps && n.Type != api.TypeDAG:
		return true
	case template.DAG != nil:
		return slices.ContainsFunc(template.DAG.Tasks, func(t spec.Task) bool { return p.stepRemains(n.Name, &t.Step) })
	}
	for i, steps := range template.Steps {
		name := groupName(n.Name, i)
		if group := p.graph.Named(name); group == nil ||
			!group.Phase.Finished() && slices.ContainsFunc(steps, func(step spec.Step) bool { return p.stepRemains(name, &step) }) {
			return true
		}
	}
	return false
}

func (p *pass) stepRemains(within string, step *spec.Step) bool {
	name := within + "." + step.Name
	n := p.graph.Named(name)
	_, guarded := p.exitHook(step)
	return p.workRemains(n) || guarded && !step.Loops() && n.Phase.Completed() && p.willRun(api.NodeID(p.wf.Name, name+exitSuffix))
}
