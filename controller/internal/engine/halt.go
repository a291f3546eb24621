package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// halt is why work may not go on: a shutdown, the workflow's deadline, or its size.
type halt struct {
	shutdown spec.Shutdown
	deadline time.Time
	oversize bool
}

const deadlineMessage = "Step exceeded its deadline"

// controls are the fields with which clients halt a workflow.
type controls struct {
	Shutdown              spec.Shutdown `json:"shutdown"`
	ActiveDeadlineSeconds *int64        `json:"activeDeadlineSeconds"`
}

// awaitsOnlyCollection holds of a deleted workflow that can go once it has ended and its artifacts are deleted.
func awaitsOnlyCollection(wf *api.Workflow) bool {
	return wf.DeletionTimestamp != nil && slices.Equal(wf.Finalizers, []string{api.FinalizerArtifactGC})
}

func (p *pass) controls() controls {
	if awaitsOnlyCollection(p.wf) {
		return controls{Shutdown: spec.Terminate}
	}
	if p.plan != nil {
		return controls{p.plan.Spec.Shutdown, p.plan.Spec.ActiveDeadlineSeconds}
	}
	// A workflow can be halted while it waits for a template. Compile reports a bad spec.
	var written controls
	_ = json.Unmarshal(p.wf.Spec, &written)
	return written
}

// halt returns why ordinary work, or an exit handler's, must end now, or nil.
func (p *pass) halt(exitHandler bool) *halt {
	controls := p.controls()
	switch shutdown := controls.Shutdown; {
	case shutdown == spec.Terminate, shutdown != "" && !exitHandler:
		return &halt{shutdown: shutdown}
	case exitHandler:
		return nil
	}
	// Zero has expired even if the clock that set startedAt runs ahead of this one.
	if deadline, ok := p.deadline(); ok && (*controls.ActiveDeadlineSeconds <= 0 || p.due(deadline)) {
		return &halt{deadline: deadline}
	}
	if p.Oversize() != "" {
		return &halt{oversize: true}
	}
	return nil
}

func (p *pass) deadline() (time.Time, bool) {
	limit := p.controls().ActiveDeadlineSeconds
	if limit == nil {
		return time.Time{}, false
	}
	start := p.wf.Status.StartedAt
	if start.IsZero() {
		start = p.stamp
	}
	return start.UTC().Add(seconds(*limit)), true
}

// suspended reports whether spec.suspend holds the workflow. A halt overrides it.
func (p *pass) suspended() bool {
	return p.halt(false) == nil && p.plan.Spec.Suspend != nil && *p.plan.Spec.Suspend
}

// stopIfBlocked ends a halted workflow that a failing request keeps from being walked.
func (p *pass) stopIfBlocked() {
	if h := p.halt(false); h != nil && len(p.out.Needs) == 0 && !p.finished() {
		p.abort(api.Failed, h.message())
	}
}

func stoppedMessage(shutdown spec.Shutdown) string {
	return fmt.Sprintf("Stopped with strategy '%s'", shutdown)
}

func (h *halt) message() string {
	switch {
	case h.oversize:
		return oversizeMessage
	case h.shutdown == "":
		return deadlineMessage
	}
	return stoppedMessage(h.shutdown)
}

// podMessage has a second space for a pod that was created. Alerts match both forms.
func (h *halt) podMessage(created bool) string {
	switch {
	case h.shutdown == "":
		return h.message()
	case created:
		return "workflow shutdown with strategy:  " + string(h.shutdown)
	}
	return "workflow shutdown with strategy: " + string(h.shutdown)
}

func (h *halt) retryMessage() string {
	if !h.deadline.IsZero() {
		return "retry exceeded workflow deadline " + h.deadline.String()
	}
	return h.message()
}

// inExitHandler reports whether a node is an exit handler or lies inside one.
func (p *pass) inExitHandler(n *api.Node) bool {
	for owner := range p.graph.Owners(n) {
		if n.Flag.Hooked && n.Name == owner.Name+exitSuffix {
			return true
		}
		n = owner
	}
	return n.Name == p.wf.Name+exitSuffix
}
