// Package interrupt decides when work is cut short. There are two reasons, and no other package works out either.
//
// A shutdown comes from outside, and covers the whole workflow:
//
//	                       steps              exit handlers   pods that are running
//	shutdown: Stop         fail at once       run             are stopped
//	the deadline           fail at once       run             are stopped
//	shutdown: Terminate    fail at once       fail at once    are stopped
//	the size limit         none starts        run             are left to end
//
// Fail-fast covers one Steps or DAG template with failFast, once one of its calls has failed. No more of its calls start,
// and those that wait for a person, a lock or another attempt fail. Running pods and hooks go on.
//
// [Decide] works out the shutdown once for each decision, and [Rules] applies both reasons to a call.
package interrupt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// OversizeMessage is the message of a step that the size limit kept from starting.
const OversizeMessage = "the workflow is at its size limit"

// Cause is why work may not go on. Exactly one of its fields is set.
type Cause struct {
	Strategy spec.Shutdown
	Deadline time.Time
	// Oversize says that the workflow has outgrown what can be stored. Its pods are left to end, since to stop one could
	// fail a step that is about to succeed.
	Oversize bool
}

// Shutdown says what must end now.
type Shutdown struct {
	// Steps is why the work outside exit handlers must end, and ExitHandlers why the rest must. Each is nil if it need not.
	Steps, ExitHandlers *Cause
	// DueAt is when the deadline will set Steps, or zero.
	DueAt time.Time
	// Deadline is the workflow's, whether or not it has passed. It is zero if there is none.
	Deadline time.Time

	// written is spec.shutdown, which a workflow that ends because it was deleted does not have.
	written spec.Shutdown
	// oversize is why the workflow is over its size limit, or "". Steps may name another cause.
	oversize string
}

// controls are the fields with which clients shut a workflow down.
type controls struct {
	Shutdown              spec.Shutdown `json:"shutdown"`
	ActiveDeadlineSeconds *int64        `json:"activeDeadlineSeconds"`
}

func controlsIn(written json.RawMessage) (c controls) {
	_ = json.Unmarshal(written, &c) // plan.Compile reports a bad spec.
	return c
}

// Decide returns the shutdown of a workflow that the engine runs. p is nil while it waits for a shared template.
// oversize is the cause for which it is over the size limit, or "".
func Decide(wf *api.Workflow, p *plan.Plan, oversize string, now time.Time) Shutdown {
	var c controls
	if p != nil {
		c = controls{p.Spec.Shutdown, p.Spec.ActiveDeadlineSeconds}
	} else {
		c = controlsIn(wf.Spec)
	}
	s := c.decide(wf, now)
	s.written, s.oversize = c.Shutdown, oversize
	if s.Steps == nil && oversize != "" {
		s.Steps = &Cause{Oversize: true}
	}
	return s
}

func (c controls) decide(wf *api.Workflow, now time.Time) (s Shutdown) {
	// A workflow that has been deleted, and is kept only for artifact GC, must end before that can begin.
	if wf.DeletionTimestamp != nil && slices.Equal(wf.Finalizers, []string{api.FinalizerArtifactGC}) {
		c = controls{Shutdown: spec.Terminate}
	}
	limit := c.ActiveDeadlineSeconds
	if limit != nil {
		s.Deadline = cmp.Or(wf.Status.StartedAt.UTC(), flow.WholeSeconds(now).Time).Add(flow.Seconds(*limit))
	}
	switch {
	case c.Shutdown == spec.Terminate:
		s.Steps = &Cause{Strategy: c.Shutdown}
		s.ExitHandlers = s.Steps
	case c.Shutdown != "":
		s.Steps = &Cause{Strategy: c.Shutdown}
	// A limit of zero has passed even if the clock that set startedAt runs ahead of this one.
	case limit != nil && (*limit <= 0 || !now.Before(s.Deadline)):
		s.Steps = &Cause{Deadline: s.Deadline}
	default:
		s.DueAt = s.Deadline
	}
	return s
}

// Stored says which pods a workflow wants stopped. It rests on no node, template or setting, so it can be had of a
// workflow that cannot be loaded or written.
type Stored struct {
	// Steps covers the pods that are not part of an exit handler, and ExitHandlers the rest.
	Steps, ExitHandlers bool
	// Deadline is when the steps will be covered, or zero.
	Deadline time.Time
}

// DecideStored applies the rule of Decide to a workflow that has no plan. It differs in three ways:
//
//   - It reads each of the two fields from the workflow's own spec, or else from the stored spec of its shared template.
//   - It ignores the size limit, which stops no pod.
//   - A workflow whose reconcile has hung counts as terminated.
func DecideStored(wf *api.Workflow, now time.Time) Stored {
	own, stored := controlsIn(wf.Spec), controlsIn(wf.Status.StoredWorkflowTemplateSpec)
	c := controls{cmp.Or(own.Shutdown, stored.Shutdown), cmp.Or(own.ActiveDeadlineSeconds, stored.ActiveDeadlineSeconds)}
	if api.Marked(&wf.ObjectMeta, api.LabelHung) {
		c.Shutdown = spec.Terminate
	}
	s := c.decide(wf, now)
	if wf.Status.StartedAt.IsZero() {
		s.DueAt = time.Time{}
	}
	return Stored{Steps: s.Steps != nil, ExitHandlers: s.ExitHandlers != nil, Deadline: s.DueAt}
}

// Covers reports whether one of the workflow's pods is to be stopped.
func (s Stored) Covers(p *corev1.Pod) bool {
	return s.ExitHandlers || s.Steps && p.Labels[api.LabelOnExit] != "true"
}

// Message is the message of a workflow that the cause ends, or of a node that has no pod.
func (c *Cause) Message() string {
	switch {
	case c.Oversize:
		return OversizeMessage
	case c.Strategy == "":
		return "Step exceeded its deadline"
	}
	return fmt.Sprintf("Stopped with strategy '%s'", c.Strategy)
}

// UnstartedPodMessage is the message of a Pod node whose pod was never created.
func (c *Cause) UnstartedPodMessage() string { return c.podMessage(" ") }

// StoppedPodMessage is the message of a Pod node that had a pod. It has a second space, as in Argo, and alerts match it.
func (c *Cause) StoppedPodMessage() string { return c.podMessage("  ") }

func (c *Cause) podMessage(space string) string {
	if c.Strategy == "" {
		return c.Message()
	}
	return "workflow shutdown with strategy:" + space + string(c.Strategy)
}

// RetryMessage is the message of a Retry node that gets no further attempt.
func (c *Cause) RetryMessage() string {
	if !c.Deadline.IsZero() {
		return "retry exceeded workflow deadline " + c.Deadline.String()
	}
	return c.Message()
}
