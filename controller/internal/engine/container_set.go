package engine

import (
	"cmp"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// addContainers gives each member of a container set a node, unless it has one.
func (p *pass) addContainers(owner *api.Node, set *spec.ContainerSet) {
	ids := make(map[string]string, len(set.Containers))
	for _, member := range set.Containers {
		name := owner.Name + "." + member.Name
		n := p.graph.Named(name)
		if n == nil {
			n = p.graph.Add(api.Node{
				Name: name, DisplayName: member.Name, Type: api.TypeContainer, Phase: api.Pending, StartedAt: p.stamp,
				TemplateName: owner.TemplateName, TemplateRef: owner.TemplateRef, TemplateScope: owner.TemplateScope,
				BoundaryID: owner.ID, Flag: owner.Flag,
			}, nil)
		}
		ids[member.Name] = n.ID
	}
	for _, member := range set.Containers {
		var parents []string
		for _, name := range member.Dependencies {
			if id, ok := ids[name]; ok && !slices.Contains(parents, id) {
				parents = append(parents, id)
			}
		}
		if parents == nil {
			parents = []string{owner.ID}
		}
		if id := ids[member.Name]; !p.graph.HasParent(id) {
			p.graph.Adopt(id, parents)
		}
	}
}

// changedContainer returns the node of a container set's member if it is behind.
func (p *pass) changedContainer(owner *api.Node, c pod.ContainerOutcome) *api.Node {
	if n := p.graph.Named(owner.Name + "." + c.Name); n != nil && !n.Phase.Finished() && n.Phase != c.Phase {
		return n
	}
	return nil
}

func (p *pass) recordContainers(owner *api.Node, outcome *pod.Outcome) {
	for _, c := range outcome.Containers {
		if n := p.changedContainer(owner, c); n != nil {
			p.graph.Update(n.ID, func(n *api.Node) {
				if n.Phase, n.Message = c.Phase, c.Message; c.Phase.Finished() {
					n.FinishedAt = wholeSeconds(cmp.Or(c.FinishedAt, p.now))
				}
			})
		}
	}
}
