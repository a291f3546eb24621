package engine

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/permits"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// Nesting says which of a workflow's holders keep their permits until a given node has ended.
type Nesting = permits.Nesting

// OpenNodes returns a workflow's unfinished nodes, and how they lie within the holders of its record. It is for a caller
// that only looks, and may mend the nodes of its copy as Load does.
func OpenNodes(wf *api.Workflow, record permit.Record) ([]*api.Node, Nesting) {
	g := graph.New(wf)
	return g.Open(), permits.NewNesting(g, record.Holding)
}
