package takeover

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Obstacles says what a take-over would end in Error, of an unfinished workflow that Argo is running.
func Obstacles(doc *store.Document) (causes []string) {
	if doc.Damage != nil {
		causes = append(causes, "it would end in Error, as Oarlock cannot read its "+doc.Damage.Error())
	}
	nodes := doc.Workflow.Status.Nodes
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		if n := nodes[id]; !n.Phase.Finished() && (n.Type == api.TypeHTTP || n.Type == api.TypePlugin) {
			causes = append(causes, "node "+n.DisplayName+" runs in Argo's agent, and would end in Error")
		}
	}
	return causes
}
