package takeover

import (
	"fmt"
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Obstacles says what a take-over would end in Error, of an unfinished workflow that Argo is running.
func Obstacles(doc *store.Document) (causes []string) {
	if doc.Damage != nil {
		causes = append(causes, fmt.Sprintf("it would end in Error, so let it finish first: cannot read its %v", doc.Damage))
	}
	nodes := doc.Workflow.Status.Nodes
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		if n := nodes[id]; !n.Phase.Finished() && (n.Type == api.TypeHTTP || n.Type == api.TypePlugin) {
			causes = append(causes, fmt.Sprintf("node %s runs in Argo's agent, and would end in Error: let it finish first", n.DisplayName))
		}
	}
	return causes
}
