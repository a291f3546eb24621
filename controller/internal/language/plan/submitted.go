package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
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

// DropSubmittedStatus removes the parts of a status that would give its submitter more than a spec can, unless a controller
// wrote them. Under templateReferencing these include all that decides what pods run and mount. They are then made again from the templates.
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
		// A submitter chooses the workflow's name, so a claim that is named after it may still be another's.
		status.PersistentVolumeClaims = nil
		spareArtifacts(status)
	}
	status.PersistentVolumeClaims = slices.DeleteFunc(slices.Clone(status.PersistentVolumeClaims), func(v corev1.Volume) bool {
		claim := v.PersistentVolumeClaim
		return v.VolumeSource != corev1.VolumeSource{PersistentVolumeClaim: claim} || claim == nil || claim.ClaimName != wf.Name+"-"+v.Name
	})
}

// dropGrants removes the locks that a status claims to hold, and the cache entries that its open nodes would write.
func dropGrants(status *api.Status) {
	status.Synchronization = nil
	for id, n := range status.Nodes {
		if n != nil && n.Memoization != nil && !n.Phase.Finished() {
			plain := *n
			plain.Memoization, status.Nodes[id] = nil, &plain
		}
	}
}
