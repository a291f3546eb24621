package ttl

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/backoff"
)

// A task that fails is tried again soon, then ever more slowly.
var retryBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: time.Minute}

// recheckInterval is how often a database that is down, or a CronWorkflow that has yet to count, is looked at.
const recheckInterval = 2 * time.Second

// Reconcile does what a workflow needs now, and returns when to call it again; the zero time means never.
func (c *Controller) Reconcile(ctx context.Context, key store.Key) time.Time {
	c.mu.Lock()
	t := c.task(key)
	c.mu.Unlock()
	if t == nil {
		return time.Time{}
	}
	if t.action == remove && c.Now().Before(t.due) {
		return t.due
	}
	next, err := c.do(ctx, t)
	// NotFound and Conflict are no failures: the workflow has changed, and the watch will tell how.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		if t.failures.Add(err, c.Now()) && c.Refused != nil {
			c.Refused(key, t.resourceVersion, "cleaning up the workflow: "+err.Error())
		}
		if ctx.Err() == nil {
			c.Log.WarnContext(ctx, "Clean-up will be tried again",
				"namespace", key.Namespace, "workflow", key.Name, "error", err, "failures", t.failures.Count)
		}
		now := c.Now()
		return now.Add(retryBackoff.Jittered(t.failures.Count, now))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.task(key) != t:
		return time.Time{} // Seen or Left has replaced the task meanwhile, and has asked for another call.
	case next == nil:
		delete(c.removals.tasks, key)
		delete(c.archivals.tasks, key)
		return time.Time{}
	case next == t:
		return c.Now().Add(recheckInterval)
	}
	c.removals.tasks[key] = next
	return next.due
}

// do carries out a task. It returns what the workflow needs next: nil for nothing, t to try again later, or its removal.
func (c *Controller) do(ctx context.Context, t *task) (*task, error) {
	if t.action == remove {
		if uncounted, err := c.awaitsCount(ctx, t); err != nil || uncounted {
			return t, err
		}
		return nil, c.API.DeleteWorkflow(ctx, t.key, t.resourceVersion, c.Propagation)
	}
	if t.action == archive && !c.archiveIsUp(ctx) {
		return t, nil
	}
	wf, err := c.API.Get(ctx, store.Workflows, t.key.Namespace, t.key.Name)
	switch {
	case err != nil:
		return nil, err
	case wf.UID != t.key.UID || wf.Labels[api.LabelCompleted] != "true" || awaitsArchive(wf) != (t.action == archive):
		return nil, nil
	case t.action == inspect:
		return expiry(wf, wholeObject), nil
	}
	if err := c.Archive.Put(ctx, wf); err != nil {
		return nil, fmt.Errorf("archiving: %w", err)
	}
	_, err = c.API.Patch(ctx, store.Workflows, t.key, store.Change{
		ResourceVersion: wf.ResourceVersion, Labels: map[string]*string{api.LabelArchiving: new(api.ArchiveDone)},
	})
	return nil, err
}

// awaitsCount reports whether the workflow's CronWorkflow still lists it as active. Deleting
// it now would hide its result from the counts, and so from a stopStrategy.
func (c *Controller) awaitsCount(ctx context.Context, t *task) (bool, error) {
	if !c.Now().Before(t.countBy) {
		return false, nil
	}
	owner, err := c.API.Get(ctx, store.CronWorkflows, t.cron.Namespace, t.cron.Name)
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var cron struct {
		Status struct{ Active []corev1.ObjectReference }
	}
	_ = json.Unmarshal(owner.JSON, &cron) // A list that cannot be read names nothing.
	return slices.ContainsFunc(cron.Status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == t.key.UID }), nil
}
