package engine

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// neededDaemons returns the daemons of a retried workflow that its remaining steps may use, with the Retry nodes and
// groups around them. They are reopened, unless they lie in an attempt that may never come: those are to be made anew if it does.
func (p *pass) neededDaemons() (reopened []*api.Node, removed []string) {
	resumed := map[string]int{}
	for _, n := range p.graph.All() {
		// Only a daemon has an address.
		if n.PodIP == "" || n.Type == api.TypeRetry || n.BoundaryID == "" || !p.willRun(n.BoundaryID) || !p.daemonNeeded(n) {
			continue
		}
		switch order := p.compareAttempt(n, resumed); {
		case order == 0:
			reopened = append(reopened, p.reopenDaemon(n)...)
		case order > 0:
			for _, gone := range p.reopenDaemon(n) {
				removed = append(removed, gone.ID)
			}
		}
	}
	return reopened, removed
}

func (p *pass) reopenDaemon(n *api.Node) []*api.Node {
	// It has no start time until its turn comes, so that its timeouts count from then.
	daemon := reopen(n)
	daemon.Type, daemon.Phase, daemon.Message, daemon.StartedAt = api.TypePod, api.Pending, queued, metav1.Time{}
	daemon.HostNodeName, daemon.Progress = "", ""
	reopened := []*api.Node{daemon}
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
	return reopened
}

func (p *pass) daemonNeeded(n *api.Node) bool {
	boundary := p.graph.Get(n.BoundaryID)
	template := p.storedTemplate(boundary)
	switch {
	case n.Flag.Hooked:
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

var attemptNumber = regexp.MustCompile(`\((\d{1,9})\)`)

// compareAttempt says whether a node is, or lies in, an attempt before (-1) or after (+1) the one at which the run picks up.
// It goes by the node's name, since Kubeflow Pipelines' retry removes the nodes around it. resumed caches resumedAttempt.
func (p *pass) compareAttempt(n *api.Node, resumed map[string]int) int {
	for _, at := range attemptNumber.FindAllStringSubmatchIndex(n.Name, maxDepth) {
		parent := n.Name[:at[0]]
		if _, known := resumed[parent]; !known {
			resumed[parent] = p.resumedAttempt(parent)
		}
		number, _ := strconv.Atoi(n.Name[at[2]:at[3]]) // The pattern admits only what fits.
		if order := cmp.Compare(number, resumed[parent]); order != 0 {
			return order
		}
	}
	return 0
}

// resumedAttempt returns the number of the attempt at which newRetry picks up, for the Retry node of this name.
func (p *pass) resumedAttempt(name string) (number int) {
	if parent := p.graph.Named(name); parent != nil {
		number = max(0, numberOf(name, p.lastAttempt(parent)))
	}
	for kept := 0; p.graph.Named(attemptName(name, kept)) != nil; kept++ {
		number = max(number, kept)
	}
	return number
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
