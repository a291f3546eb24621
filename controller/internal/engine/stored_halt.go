package engine

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// StoredShutdown says which pods a workflow wants stopped. It rests on no node, template or
// setting, so it can be had of a workflow that cannot be loaded or written.
type StoredShutdown struct {
	// Steps covers the pods that are not part of an exit handler, and ExitHandlers the rest.
	Steps, ExitHandlers bool
	// Deadline is when the steps will be covered, or zero.
	Deadline time.Time
}

// ShutdownOf reads a workflow's terminate, stop, deadline and deletion, and the label that says that a pass over it hung.
func ShutdownOf(wf *api.Workflow, now time.Time) StoredShutdown {
	c := writtenControls(wf)
	if awaitsOnlyCollection(wf) || c.Shutdown == spec.Terminate || api.Marked(&wf.ObjectMeta, api.LabelHung) {
		return StoredShutdown{Steps: true, ExitHandlers: true}
	}
	if c.Shutdown != "" || c.ActiveDeadlineSeconds != nil && *c.ActiveDeadlineSeconds <= 0 {
		return StoredShutdown{Steps: true}
	}
	if c.ActiveDeadlineSeconds == nil || wf.Status.StartedAt.IsZero() {
		return StoredShutdown{}
	}
	if deadline := wf.Status.StartedAt.Add(seconds(*c.ActiveDeadlineSeconds)); now.Before(deadline) {
		return StoredShutdown{Deadline: deadline}
	}
	return StoredShutdown{Steps: true}
}

// Covers reports whether one of the workflow's pods is to be stopped.
func (h StoredShutdown) Covers(p *corev1.Pod) bool {
	return h.ExitHandlers || h.Steps && p.Labels[api.LabelOnExit] != "true"
}

func writtenControls(wf *api.Workflow) controls {
	var own, stored controls
	// Compile reports a bad spec.
	_, _ = json.Unmarshal(wf.Spec, &own), json.Unmarshal(wf.Status.StoredWorkflowTemplateSpec, &stored)
	return controls{cmp.Or(own.Shutdown, stored.Shutdown), cmp.Or(own.ActiveDeadlineSeconds, stored.ActiveDeadlineSeconds)}
}
