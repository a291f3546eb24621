package replay

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// causes drops the differences that may only follow from others: those in the nodes that come after a node which went
// otherwise, in the nodes around it, and in the workflow's own result.
func causes(all []difference, recorded, replayed *api.Workflow) []difference {
	t := trail{sides: [2]*api.Workflow{recorded, replayed}, follows: map[string]bool{}, around: map[string]bool{}}
	steered, entrypointDiffers := false, false
	for _, d := range all {
		if name := d.node().Name; d.steers() && name != "" {
			steered, entrypointDiffers = true, entrypointDiffers || name == recorded.Name
			t.mark(&d)
		}
	}
	first := slices.DeleteFunc(slices.Clone(all), func(d difference) bool {
		name := d.node().Name
		return t.follows[name] || t.around[name] && d.steers() && !d.replacesNode() || steered && name == "" ||
			entrypointDiffers && isWorkflowHook(recorded.Name, name)
	})
	if len(first) == 0 {
		// Differences that each follow from another must not leave the workflow looking the same.
		return all
	}
	return first
}

// replacesNode reports whether the node itself differs, and not just what came of it.
func (d *difference) replacesNode() bool {
	return d.recorded == nil || d.replayed == nil || d.recorded.Type != d.replayed.Type
}

// A trail marks nodes by name, along the edges of both the record and the replay.
type trail struct {
	sides [2]*api.Workflow
	// follows has the nodes that run after a difference, and around those that enclose one.
	follows, around map[string]bool
}

func isWorkflowHook(workflow, name string) bool {
	for _, inner := range append(slices.Collect(statustext.Around(name)), name) {
		if subject, isHook := statustext.ParseHook(inner); isHook && subject == workflow {
			return true
		}
	}
	return false
}

func (t *trail) mark(d *difference) {
	origin := d.node().Name
	for name := range statustext.Around(origin) {
		// A hook is named after its subject, but does not decide it.
		if subject, isHook := statustext.ParseHook(origin); !isHook || subject != name {
			t.around[name] = true
		}
	}
	for side, n := range [2]*api.Node{d.recorded, d.replayed} {
		if n == nil {
			continue
		}
		// A node's phase and outputs come from the nodes inside it, which therefore do not follow from it.
		inside := map[string]bool{}
		for queue := slices.Clone(n.Children); len(queue) > 0; queue = queue[1:] {
			next := t.sides[side].Status.Nodes[queue[0]]
			if next == nil || t.follows[next.Name] || inside[next.Name] {
				continue
			}
			if subject, _ := statustext.ParseHook(next.Name); !d.replacesNode() && statustext.Encloses(origin, next.Name) && subject != origin {
				inside[next.Name] = true
			} else {
				t.follows[next.Name] = true
			}
			queue = append(queue, next.Children...)
		}
	}
}
