package stages

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// wait records that a node which runs no pod is waiting. n is nil for the workflow itself.
func (s *step) wait(wf *api.Workflow, n *api.Node, wait engine.Wait, now time.Time) {
	kind, cause := Queued, wait.Cause
	switch {
	case wait.Kind == engine.WaitLock && !statustext.Postponed.Is(cause):
		kind, cause = Lock, lockCause(wf, cause)
	case n != nil && n.Type == api.TypeSuspend:
		// The node says it all, so its entry need not be stored early, nor kept in place of others.
		kind, cause = Suspended, ""
	case wait.Kind == engine.WaitPerson:
		kind = Suspended
	case wait.Kind == engine.WaitTimer && n != nil && n.Type == api.TypeRetry:
		kind = Backoff
	case statustext.SaysQuota(cause):
		kind = Quota
	}
	at := now
	// An earlier owner may have seen the wait begin.
	if !wait.Since.IsZero() && !s.open() && (len(s.sequence) == 0 || kind == Backoff) {
		at = place(later(wait.Since, wf.Status.StartedAt.Time), now)
	}
	s.enter(kind, cause, at)
}

// endWait ends the open wait of a node that runs no pod, and forgets those that did not last.
func (s *step) endWait(now time.Time) {
	s.end(now)
	s.sequence = slices.DeleteFunc(s.sequence, Stage.brief)
}

// lockCause returns the message of a wait for a lock, with one of its holders.
func lockCause(wf *api.Workflow, message string) string {
	cause, locks := statustext.WithoutLockStatus(message), wf.Status.Synchronization
	if locks == nil {
		return cause
	}
	for _, mutex := range locks.Mutex.Waiting {
		if mutex.Holder != "" && statustext.NamesLock(message, mutex.Mutex) {
			return cause + ", held by " + mutex.Holder
		}
	}
	for _, semaphore := range locks.Semaphore.Waiting {
		if len(semaphore.Holders) > 0 && statustext.NamesLock(message, semaphore.Semaphore) {
			return cause + ", held by " + semaphore.Holders[0]
		}
	}
	return cause
}
