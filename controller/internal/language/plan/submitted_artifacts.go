package plan

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
)

// spareArtifacts keeps artifact GC from what submitted Pod nodes list. This workflow did not store it, so it may be anybody's.
func spareArtifacts(status *api.Status) {
	for id, n := range status.Nodes {
		if n == nil || n.Type != api.TypePod || n.Outputs == nil || len(n.Outputs.Artifacts) == 0 {
			continue
		}
		spared := *n
		spared.Outputs = new(*n.Outputs)
		spared.Outputs.Artifacts = slices.Clone(n.Outputs.Artifacts)
		for i := range spared.Outputs.Artifacts {
			spared.Outputs.Artifacts[i].GC = &storage.GC{Strategy: storage.Never}
		}
		status.Nodes[id] = &spared
	}
}
