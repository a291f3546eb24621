package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// WithoutMissingInputs deals with a pod whose init container found that some optional input artifacts do not exist. It
// returns the node's inputs with no location for those, as if they had never been supplied. The step has not begun
// then, and needs another pod. In any other case it returns nil.
func WithoutMissingInputs(inputs *api.Inputs, p *corev1.Pod) *api.Inputs {
	if inputs == nil {
		return nil
	}
	v := view{observed: observed{p}}
	loader := v.failedInit()
	if loader == nil || loader.Name != initName || !v.neverStarted() {
		return nil
	}
	missing, changed := job.ParseMissingInputs(loader.State.Terminated.Message), false
	artifacts := slices.Clone(inputs.Artifacts)
	for i := range artifacts {
		if a := &artifacts[i]; a.Optional && a.Given() && slices.Contains(missing, a.Name) {
			a.Location, changed = storage.Location{}, true
		}
	}
	if !changed {
		return nil
	}
	rest := *inputs
	rest.Artifacts = artifacts
	return &rest
}
