package ttl

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Options say what a Controller works with.
type Options struct {
	API store.Objects
	// Archive may be nil. A workflow that awaits one is then left alone.
	Archive *Archiver
	// Retention, unless nil, is what the Controller deletes by, in place of TTLs. It must then be told of the workflows of every shard.
	Retention *config.Retention
	// Shards, unless zero, says that the Controller serves one shard of so many, and so gets that part of the room for tasks.
	Shards int
	// Full, unless nil, is called when a task finds no room. NeedsRelist is false until then. It must not block, or call the Controller.
	Full func()
	// Propagation is that of each deletion: Background by default.
	Propagation metav1.DeletionPropagation
	// Refused, unless nil, is told of a lasting refusal to clean up that version of a workflow. It must not block.
	Refused func(key store.Key, resourceVersion, message string)
	Now     func() time.Time
	Log     *slog.Logger
}

// Controller follows finished workflows. Its methods may be called concurrently,
// but Reconcile only once at a time for each workflow.
type Controller struct {
	Options

	mu sync.Mutex
	// The two queues are apart, so that a database that is down holds up no deletion.
	removals, archivals delayQueue
	// retained has an entry for each phase that the retentionPolicy limits.
	retained map[api.Phase]*retention
}

// New returns a controller that knows of no workflow yet.
func New(options Options) *Controller {
	c := &Controller{Options: options, removals: newDelayQueue(options), archivals: newDelayQueue(options)}
	if r := options.Retention; r != nil {
		c.retained = map[api.Phase]*retention{
			api.Succeeded: newRetention(r.Completed), api.Failed: newRetention(r.Failed), api.Error: newRetention(r.Errored),
		}
	}
	return c
}

// Seen takes a finished workflow, which is only its metadata unless whole is set.
// It returns the workflows that need a Reconcile.
func (c *Controller) Seen(wf *store.Object, whole bool) []store.Key {
	var next *task
	if c.Retention == nil {
		next = expiry(wf, whole)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	wake := c.forget(wf.Key())
	switch {
	case awaitsArchive(wf) && c.Archive != nil:
		return append(wake, c.archivals.add(newTask(wf, archive))...)
	case awaitsArchive(wf) || wf.DeletionTimestamp != nil:
		return wake
	case next != nil:
		return append(wake, c.removals.add(next)...)
	case c.Retention != nil:
		return append(wake, c.count(removal(wf, wf.CreationTimestamp.Time))...)
	}
	return wake
}

// count counts a workflow against the retentionPolicy, and queues the deletion of the one that is then too many.
func (c *Controller) count(t *task) (wake []store.Key) {
	if r := c.retained[t.phase]; r != nil {
		if surplus := r.add(t); surplus != nil {
			return c.removals.add(surplus)
		}
	}
	return nil
}

// Recount is for a Controller with a Retention whose caller has put off some deletions, and now wants to make them.
// Newer workflows may have gone since, so it counts all that were to be deleted again. It returns those that still are.
func (c *Controller) Recount() (wake []store.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range slices.Collect(maps.Values(c.removals.tasks)) {
		delete(c.removals.tasks, t.key)
		c.count(t)
	}
	return slices.Collect(maps.Keys(c.removals.tasks))
}

// Left takes a workflow that was deleted or retried. It returns the workflows that need a Reconcile.
func (c *Controller) Left(wf *store.Object) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.forget(wf.Key())
}

func (c *Controller) forget(key store.Key) (wake []store.Key) {
	if c.task(key) != nil {
		wake = append(wake, key)
	}
	delete(c.removals.tasks, key)
	delete(c.archivals.tasks, key)
	for _, r := range c.retained {
		r.remove(key)
	}
	return wake
}

// task returns a workflow's task, or nil. It never has more than one.
func (c *Controller) task(key store.Key) *task {
	return cmp.Or(c.archivals.tasks[key], c.removals.tasks[key])
}

// NeedsRelist reports whether workflows that it had no room for are now due. A new
// Controller must then take its place, and be told of them all again.
func (c *Controller) NeedsRelist() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.removals.needsRelist(c.Now()) || c.archivals.needsRelist(c.Now())
}

// Overflowed reports whether it had no room for all the workflows whose metadata does not tell their TTL.
// It then needs a relist, and that list must have whole workflows, or the new Controller would overflow too.
func (c *Controller) Overflowed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.removals.overflowed
}
