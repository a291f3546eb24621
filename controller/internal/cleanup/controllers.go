package cleanup

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/cleanup/artifactgc"
	"oarlock.dev/oarlock/controller/internal/cleanup/ttl"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/replica/supervisor"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/sleep"
)

// relistPoll is how often a TTL controller that has dropped tasks is asked whether they are due.
const relistPoll = time.Second

// controllers act on the finished workflows of one list, and on their changes.
type controllers struct {
	ttl      *ttl.Controller
	ttlQueue *queue.Queue
	// artifactQueue is nil where artifacts are not deleted.
	artifactQueue *queue.Queue
	// owned, unless nil, says which workflows may be queued.
	owned func(store.Key) bool
	// full is closed once the TTL controller has dropped a task.
	full   chan struct{}
	phases phaseCounts
	// listed says that phases is complete.
	listed atomic.Bool
}

// newControllers fills in the options that are always the same. The caller opens the queues.
func (l *Loop) newControllers(options ttl.Options, s supervisor.Supervisor) *controllers {
	c := &controllers{ttlQueue: l.ttlWorkers.NewQueue(), full: make(chan struct{})}
	options.API, options.Propagation = l.source.Kube, l.Settings.Config().Switches.DeletePropagation
	options.Full = sync.OnceFunc(func() { close(c.full) })
	options.Refused, options.Now, options.Log = s.Events.AnnounceRefusal, time.Now, s.Log
	c.ttl = ttl.New(options)
	return c
}

// seen queues a workflow for each controller that has something to do about it. One whose clean-up has hung is left alone.
// It reports whether the workflow was known.
func (c *controllers) seen(wf *store.Object, whole bool, priority queue.Priority) (known bool) {
	known = c.phases.set(wf)
	if api.Marked(&wf.ObjectMeta, api.LabelCleanUpHung) {
		c.wake(c.ttl.Left(wf), queue.Low)
		return known
	}
	c.wake(c.ttl.Seen(wf, whole), priority)
	if c.artifactQueue != nil && artifactgc.NeedsReconcile(wf) {
		c.artifactQueue.Add([]store.Key{wf.Key()}, priority)
	}
	return known
}

// left forgets a workflow that is gone or unfinished, and reports whether it was known.
func (c *controllers) left(wf *store.Object) (known bool) {
	if known = c.phases.remove(wf); known {
		c.wake(c.ttl.Left(wf), queue.Low)
	}
	return known
}

func (c *controllers) wake(keys []store.Key, priority queue.Priority) {
	if c.owned != nil {
		keys = slices.DeleteFunc(keys, func(key store.Key) bool { return !c.owned(key) })
	}
	c.ttlQueue.Add(keys, priority)
}

// awaitRelist returns when ctx ends, or when tasks that the TTL controller had no room for are due.
func (c *controllers) awaitRelist(ctx context.Context) {
	if sleep.Until(ctx, c.full) {
		const immediate = true
		_ = wait.PollUntilContextCancel(ctx, relistPoll, immediate, func(context.Context) (bool, error) { return c.ttl.NeedsRelist(), nil })
	}
}

// run has f feed the controllers until the workflows have to be listed again. It then calls cancel, which is to end
// the reconciles in flight, and waits for those.
func (c *controllers) run(ctx context.Context, cancel context.CancelFunc, f *follower, s supervisor.Supervisor) {
	stopGauges := metrics.RegisterCollector(func(reading metrics.Reading) { c.ttlQueue.CollectGauges(reading) })
	if err := f.follow(ctx, c); err != nil {
		s.Log.Warn("Finished workflows will be listed again", "error", err)
	}
	cancel()
	stopGauges()
	c.ttlQueue.Close()
	if c.artifactQueue != nil {
		c.artifactQueue.Close()
	}
}
