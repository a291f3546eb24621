package cron

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/internal/times"
)

// maxDeletions bounds what one reconcile deletes, so that a long history does not delay the next workflow.
const maxDeletions = 50

// reconcile is the working state of one call of Scheduler.Reconcile.
type reconcile struct {
	*Options
	key store.Key
	// retrying says that the last reconcile failed. A stale cache may have been the cause, so this one reads more from the API server.
	retrying bool
	children childSet
	// paused and block are set once it has decided.
	decided, paused bool
	block           block
}

// errDeleting marks the one failure that keeps no workflow from starting.
var errDeleting = errors.New("deleting workflow")

// run reads, decides, commits and then acts on the children. It returns when the next reconcile is due.
func (r *reconcile) run(ctx context.Context, ownedSince time.Time) (next time.Time, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("internal error: %v\n%s", value, debug.Stack())
		}
	}()
	r.Cache.forgetTemplates(r.key)
	snapshot, err := r.readCron(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if snapshot == nil {
		return time.Time{}, r.apply(ctx, orphanActions(r.children))
	}
	if snapshot.Labels[api.LabelInstanceID] != r.Env.Config().InstanceID {
		return time.Time{}, nil
	}
	d, err := r.prepare(ctx, snapshot, ownedSince)
	if err != nil {
		return time.Time{}, err
	}
	stored := d.clone()

	d.refresh()
	due, next := d.choose()
	// If the CronWorkflow cannot be written, each scheduled time would leave one more held workflow behind.
	// So once there is one, no other is created until a commit has gone through.
	if r.retrying && r.children.anyHeldBetween(stored.decided, due) {
		due, next = time.Time{}, d.now
	}
	// If the workflow cannot be created, the rest of the decision is still committed.
	var createErr error
	if !due.IsZero() {
		createErr = r.create(ctx, d, due)
		next = d.next()
	}
	r.decided, r.paused, r.block = true, d.isPaused(), d.block()
	// Starting workflows comes before counting their results.
	if until := d.countBy(stored); due.IsZero() && !until.IsZero() && r.Cache.awaitBurst(r.key) {
		return times.Earliest(next, until), nil
	}
	if !d.equal(stored) {
		if err := r.commit(ctx, snapshot, d); err != nil {
			return time.Time{}, err
		}
	}
	actions := d.childActions(&d.cron.Cron, r.children)
	next = times.Earliest(next, d.leaveHolds(&actions))
	if len(actions.delete) > maxDeletions {
		actions.delete, next = actions.delete[:maxDeletions], d.now
	}
	err = r.apply(ctx, actions)
	// The reply to a patch may show that a workflow has finished. The cache then takes the watch's word of it for old news.
	if slices.ContainsFunc(d.Active, func(ref corev1.ObjectReference) bool { return r.children[ref.UID].finished() }) {
		next = d.now
	}
	return next, cmp.Or(createErr, err)
}

// create creates the held workflow of a scheduled time, or finds that it exists, and enters the result in d.
func (r *reconcile) create(ctx context.Context, d *decision, at time.Time) error {
	wf := d.cron.Workflow(at)
	wf.Labels[api.LabelCronWorkflow] = r.key.Name
	wf.Labels[api.LabelHeld] = string(r.key.UID)
	// A shard's informer would take a workflow with this label, held or not.
	delete(wf.Labels, api.LabelShard)
	body, err := json.Marshal(wf)
	if err != nil {
		return err
	}
	made, err := r.API.CreateWorkflow(ctx, r.key.Namespace, body)
	// A refusal that may pass, such as a full quota, is tried again until the starting deadline.
	if store.Permanent(err) || store.Refused(err) && !d.now.Before(at.Add(d.deadline())) {
		d.skip(at, at, SubmissionError, "Failed to submit Workflow: "+store.Cause(err))
		return nil
	}
	if apierrors.IsAlreadyExists(err) {
		made, err = r.API.Get(ctx, store.Workflows, wf.Namespace, wf.Name)
	}
	if err != nil {
		return fmt.Errorf("creating workflow %s: %w", wf.Name, err)
	}
	if c := childOf(made); parentOf(made) != r.key || !c.scheduled.Equal(at) || c.held && c.deleting {
		d.skip(at, at, NameTaken, "another workflow is named "+wf.Name)
	} else {
		r.noteChild(made)
		r.Cache.keepContent(made)
		d.started(c)
	}
	return nil
}

// commit writes the decision's record, on the condition that the CronWorkflow is still the snapshot.
func (r *reconcile) commit(ctx context.Context, snapshot *store.Object, d *decision) error {
	change := d.change(snapshot.Annotations)
	change.ResourceVersion = snapshot.ResourceVersion
	stored, err := r.API.Patch(ctx, store.CronWorkflows, r.key, change)
	if err != nil {
		return fmt.Errorf("writing the CronWorkflow: %w", err)
	}
	r.Cache.cronRead(stored)
	r.Notify(ctx, r.key, d.outcome)
	return nil
}

func (r *reconcile) apply(ctx context.Context, actions childActions) error {
	for _, c := range actions.terminate {
		if err := r.patch(ctx, c, store.Change{Spec: spec.Workflow{Shutdown: spec.Terminate}}); err != nil {
			return fmt.Errorf("terminating workflow %s: %w", c.key.Name, err)
		}
	}
	for _, c := range actions.removeHold {
		if err := r.patch(ctx, c, store.Change{Labels: map[string]*string{api.LabelHeld: nil}}); err != nil {
			return fmt.Errorf("releasing workflow %s: %w", c.key.Name, err)
		}
	}
	for _, c := range actions.delete {
		// A conflict means that its hold was removed or that it was retried. The watch will tell which.
		err := r.API.DeleteWorkflow(ctx, c.key, c.resourceVersion, "")
		if err == nil || apierrors.IsNotFound(err) {
			r.Cache.childGone(c.key.UID)
		} else if !apierrors.IsConflict(err) {
			return fmt.Errorf("%w %s: %w", errDeleting, c.key.Name, err)
		}
	}
	return nil
}

// patch changes a child, unless it is gone.
func (r *reconcile) patch(ctx context.Context, c child, change store.Change) error {
	wf, err := r.API.Patch(ctx, store.Workflows, c.key, change)
	if err == nil {
		r.noteChild(wf)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
