package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
)

// StatusIsSubmitted reports whether a workflow's status is still the one that it was created with.
// Workflows have no status subresource, so the API server counts each write of the status as a new generation.
func StatusIsSubmitted(wf *api.Workflow) bool {
	if wf.DeletionTimestamp != nil {
		return wf.Generation == 2 // A deletion counts as one too.
	}
	return wf.Generation == 1
}

// DropSubmittedStatus guards against a workflow that was submitted with a status. It removes the parts that would give
// the submitter more than a spec can. Under templateReferencing these include all that decides what pods run and mount,
// which is then made again from the templates. What a controller wrote is kept.
func DropSubmittedStatus(wf *api.Workflow, cfg *config.Config) {
	status := &wf.Status
	if status.Phase.Finished() {
		return
	}
	if StatusIsSubmitted(wf) {
		dropGrants(status)
	}
	if cfg.TemplateReferencing == "" {
		return
	}
	if StatusIsSubmitted(wf) || status.Phase == "" {
		status.StoredWorkflowTemplateSpec, status.StoredTemplates, status.ArtifactRepositoryRef = nil, nil, nil
		// A submitter chooses the workflow's name, so even a PVC that is named after the workflow may be somebody
		// else's.
		status.PersistentVolumeClaims = nil
		spareArtifacts(status)
	}
	status.PersistentVolumeClaims = slices.DeleteFunc(slices.Clone(status.PersistentVolumeClaims), func(v corev1.Volume) bool {
		pvc := v.PersistentVolumeClaim
		return v.VolumeSource != corev1.VolumeSource{PersistentVolumeClaim: pvc} || pvc == nil || pvc.ClaimName != wf.Name+"-"+v.Name
	})
}

// dropGrants removes the locks that a status says it holds, and the cache entries that its unfinished nodes would
// write.
func dropGrants(status *api.Status) {
	status.Synchronization = nil
	for id, n := range status.Nodes {
		if n != nil && n.Memoization != nil && !n.Phase.Finished() {
			plain := *n
			plain.Memoization, status.Nodes[id] = nil, &plain
		}
	}
}

// spareArtifacts keeps artifact GC from deleting the artifacts of submitted Pod nodes. This workflow did not store
// them, so they may be anybody's.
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
