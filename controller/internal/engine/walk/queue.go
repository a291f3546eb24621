package walk

import (
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/engine/permits"
)

// MinQueued is how few nodes may be left waiting for a lock before a loop adds more. It then adds them up to twice that.
// They come in batches because each change in their number is a write to etcd.
const MinQueued = 50

// queueIsLong reports whether a loop's further items can do without nodes for now, since they would only join a long queue.
// Each waiting node adds to the cost of every grant. batches is 1 to ask before adding any, and 2 after.
//
// No item starts later for it. The queue is never shorter than its locks' limit, so it asks for every permit that may be free.
func (w *Walker) queueIsLong(l *loop, batches int) bool {
	if len(l.open) == 0 {
		return false
	}
	last := l.open[len(l.open)-1].call
	if last.frame == nil || last.frame.locks == nil || !w.Graph.Get(last.ID).AwaitsLock() {
		return false
	}
	locks := last.frame.locks
	return w.Locks.Waiters(locks) >= batches*max(MinQueued, w.Locks.Limit(locks)) && w.allItemsQueueLike(last)
}

// allItemsQueueLike reports whether every item of a loop will wait for the same locks as the given one, and for as long as it takes.
func (w *Walker) allItemsQueueLike(item *call) bool {
	named := item.Step.Template
	if ref := item.Step.TemplateRef; ref != nil {
		named += ref.Name + ref.Template
	}
	// A timeout runs from when the node is made.
	if strings.Contains(named, "{{") || item.Template.Timeout != "" || item.Template.PendingTimeout != "" {
		return false
	}
	// Names that come out the same with no input in scope do not depend on the item.
	locks, r := permits.Expand(item.Template.Synchronization, w.Workflow.Namespace, w.Vars.InSpec())
	return r.IsDone() && slices.Equal(locks, item.frame.locks)
}
