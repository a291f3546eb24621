package stages

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// wait records that a node which runs no pod is waiting. n is nil for the workflow itself.
func (s *step) wait(locks *lockCauses, n *api.Node, wait engine.Wait, now time.Time) {
	kind, cause := Queued, wait.Cause
	switch {
	case wait.Kind == engine.WaitLock && !statustext.Postponed.Is(cause):
		kind, cause = Lock, locks.of(cause)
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
		at = place(later(wait.Since, locks.wf.Status.StartedAt.Time), now)
	}
	s.enter(kind, cause, at)
}

// endWait ends the open wait of a node that runs no pod, and forgets those that did not last.
func (s *step) endWait(now time.Time) {
	s.end(now)
	s.sequence = slices.DeleteFunc(s.sequence, Stage.brief)
}

// lockCauses words the waits for locks in one version of a workflow. A fan-out may have thousands, for one lock or for many.
type lockCauses struct {
	wf *api.Workflow
	// holders has one holder of each lock. It is nil until a cause is asked for.
	holders, byMessage map[string]string
}

// of returns the message of a wait for a lock, with one of its holders.
func (c *lockCauses) of(message string) string {
	if c.holders == nil {
		c.holders, c.byMessage = holdersOf(c.wf.Status.Synchronization), map[string]string{}
	}
	cause, known := c.byMessage[message]
	if !known {
		cause = statustext.WithoutLockStatus(message)
		if holder := c.holders[statustext.AwaitedLock(message)]; holder != "" {
			cause += ", held by " + holder
		}
		c.byMessage[message] = cause
	}
	return cause
}

func holdersOf(locks *api.SynchronizationStatus) map[string]string {
	holders := map[string]string{}
	if locks == nil {
		return holders
	}
	for _, mutex := range locks.Mutex.Waiting {
		holders[mutex.Mutex] = mutex.Holder
	}
	for _, semaphore := range locks.Semaphore.Waiting {
		if len(semaphore.Holders) > 0 {
			holders[semaphore.Semaphore] = semaphore.Holders[0]
		}
	}
	return holders
}
