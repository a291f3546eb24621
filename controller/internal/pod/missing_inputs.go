package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// WithoutMissingInputs returns a node's inputs with no location for the optional artifacts that its pod's init container
// found missing, which is how an input that was never supplied is recorded. It returns nil if that changes nothing.
// Otherwise the step has not begun, and needs another pod.
func WithoutMissingInputs(inputs *api.Inputs, p *corev1.Pod) *api.Inputs {
	if inputs == nil {
		return nil
	}
	v := view{Pod: p}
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
