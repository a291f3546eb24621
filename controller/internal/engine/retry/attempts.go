package retry

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Kept returns the attempts from 0 onwards that exist under the name of a Retry node, whether or not they hang from it.
// Kubeflow Pipelines' retry removes a Retry node, but keeps those of its attempts that are DAGs.
func Kept(g graph.View, name string) (kept []*api.Node) {
	for {
		n := g.Named(statustext.AttemptName(name, len(kept)))
		if n == nil {
			return kept
		}
		kept = append(kept, n)
	}
}

// ResumeAt returns the number of the attempt that goes on, among those of the Retry node with the given name. It is the
// latest: a client's retry may have reopened earlier ones too, but those are over.
func ResumeAt(name string, attempts []*api.Node) (number int) {
	for _, n := range attempts {
		number = max(number, statustext.Number(name, n.Name))
	}
	return number
}

// HostsToAvoid returns the Kubernetes nodes on which pods failed in the attempts below a number, if the strategy asks to
// keep away from them.
func (p *Policy) HostsToAvoid(g graph.View, parent *api.Node, below int) []string {
	if affinity := p.Strategy.Affinity; affinity == nil || affinity.NodeAntiAffinity == nil {
		return nil
	}
	var hosts []string
	for _, attempt := range g.Numbered(parent, parent.Name) {
		if statustext.Number(parent.Name, attempt.Name) >= below {
			break
		}
		for _, n := range append(slices.Collect(g.Inside(attempt)), attempt) {
			if n.Phase.Unsuccessful() && n.HostNodeName != "" {
				hosts = append(hosts, n.HostNodeName)
			}
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
