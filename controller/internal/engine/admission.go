package engine

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

const (
	postponed   = "Workflow processing has been postponed because too many workflows are already running"
	lockFailure = "Failed to acquire the synchronization lock. "
)

// admitted takes the workflow's parallelism slots and then its locks, and reports whether it
// has them. In the other order, a holder of a lock could wait for the slot of one who waits for it.
func (p *pass) admitted() bool {
	if p.takeSlots() && p.takeWorkflowLocks() {
		return true
	}
	// An exit handler may not run without them, so for its sake a stopped workflow waits on.
	_, handler := p.exitHook(&spec.Step{OnExit: p.plan.Spec.OnExit, Hooks: p.plan.Spec.Hooks})
	if !handler || p.halt(true) != nil {
		p.stopIfBlocked()
	}
	return false
}

func (p *pass) takeSlots() bool {
	var slots []permit.Lock
	for _, namespace := range [...]string{"", p.wf.Namespace} {
		if p.cfg.ParallelismIn(namespace) > 0 {
			slots = append(slots, permit.ParallelismLock(namespace))
		}
	}
	if slots == nil && p.record == nil {
		return true
	}
	// A workflow that is under way counts against a new limit, and is never stopped by it.
	// A phase that it was created with, or was given while it queued, does not show that it is.
	record := p.ownRecord()
	queued := plan.StatusIsSubmitted(p.wf) || len(record.Parallelism) > 0 && !record.Admitted
	underWay := p.wf.Status.Phase == api.Running && !queued || p.holds(permit.Workflow)
	mark := permit.Mark{UID: record.UID, Parallelism: slots, Admitted: slots == nil || underWay || record.Admitted && len(record.Parallelism) > 0}
	var verdict permit.Verdict
	if !mark.Admitted {
		verdict, _ = p.wish(permit.Admission, slots)
		mark.Admitted = verdict.Granted
	}
	if mark.Admitted != record.Admitted || !slices.Equal(slots, record.Parallelism) {
		record.Mark, p.recordChanged = mark, true
	}
	if mark.Admitted {
		return true
	}
	message := postponed
	if verdict.Obstacle != "" {
		message += "; " + verdict.Obstacle
	} else if verdict.Lock == "" && strings.HasPrefix(p.wf.Status.Message, postponed) {
		message = p.wf.Status.Message
	}
	p.waitInQueue(message, slots)
	return false
}

func (p *pass) takeWorkflowLocks() bool {
	if !p.plan.Spec.Synchronization.Asks() || p.holds(permit.Workflow) {
		return true
	}
	locks, err := p.locksOf(p.plan.Spec.Synchronization, nil)
	if err != nil {
		p.abort(api.Failed, lockFailure+err.Error())
		return false
	}
	verdict, _ := p.wish(permit.Workflow, locks)
	switch before := p.wf.Status.Message; {
	case verdict.Granted:
		return true
	case verdict.Permanent && !strings.HasPrefix(before, waitingForLock):
		p.abort(api.Failed, lockFailure+verdict.Obstacle)
	default:
		p.waitInQueue(waitMessage(verdict, locks[0], before), locks)
	}
	return false
}

func (p *pass) waitInQueue(message string, locks []permit.Lock) {
	p.wait(Wait{Kind: WaitLock, Cause: message, Since: p.wf.CreationTimestamp.Time, Until: untilGranted(locks)})
	p.explain(message)
}
