package cron

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/spec"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxDeletions bounds what one pass deletes, so that a long history holds up no slot.
const maxDeletions = 50

// pass is one visit to one CronWorkflow.
type pass struct {
	*Scheduler
	key store.Key
	// wary says that the last pass failed, perhaps for trusting the cache.
	wary     bool
	children family
}

func (p *pass) run(ctx context.Context) (next time.Time, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("internal error: %v\n%s", value, debug.Stack())
		}
	}()
	snapshot, err := p.readCron(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if snapshot == nil {
		return time.Time{}, p.carryOut(ctx, abandon(p.children))
	}
	if snapshot.Labels[api.LabelInstanceID] != p.Env.Config().InstanceID {
		return time.Time{}, nil
	}
	d, err := p.prepare(ctx, snapshot)
	if err != nil {
		return time.Time{}, err
	}
	recorded := d.decided
	d.review()
	slot, next := d.choose()
	// While the record cannot be written, each slot would leave one more held workflow behind.
	if p.wary && p.children.holdsBetween(recorded, slot) {
		slot, next = time.Time{}, d.now
	}
	// What was decided besides is committed even while no workflow can be made.
	var notMade error
	if !slot.IsZero() {
		notMade, next = p.start(ctx, d, slot), time.Time{}
	}
	if err := p.commit(ctx, snapshot, d); err != nil {
		return time.Time{}, err
	}
	owed := d.settle(&d.cron.Cron, p.children)
	switch {
	case len(owed.delete) > maxDeletions:
		owed.delete, next = owed.delete[:maxDeletions], d.now
	case !slot.IsZero():
		next = d.next()
	}
	return next, errors.Join(notMade, p.carryOut(ctx, owed))
}

// start makes a slot's workflow, or finds it made, and enters the result in d.
func (p *pass) start(ctx context.Context, d *decision, slot time.Time) error {
	wf := d.cron.Workflow(slot)
	wf.Labels[api.LabelCronWorkflow], wf.Labels[api.LabelHeld] = p.key.Name, string(p.key.UID)
	body, err := json.Marshal(wf)
	if err != nil {
		return err
	}
	made, err := p.API.CreateWorkflow(ctx, p.key.Namespace, body)
	// A refusal that may pass, such as a quota's, is tried again for as long as the slot may still start.
	if store.Permanent(err) || store.Refused(err) && !d.now.Before(slot.Add(d.deadline())) {
		d.skip(slot, slot, SubmissionError, "Failed to submit Workflow: "+store.Cause(err))
		return nil
	}
	if apierrors.IsAlreadyExists(err) {
		made, err = p.API.Get(ctx, store.Workflows, wf.Namespace, wf.Name)
	}
	if err != nil {
		return fmt.Errorf("creating workflow %s: %w", wf.Name, err)
	}
	if c := childOf(made); parentOf(made) != p.key || !c.slot.Equal(slot) || c.held && c.deleting {
		d.skip(slot, slot, NameTaken, "another workflow is named "+wf.Name)
	} else {
		d.started(p.found(made))
	}
	return nil
}

func (p *pass) commit(ctx context.Context, snapshot *store.Object, d *decision) error {
	if !d.changed {
		return nil
	}
	change := d.change(snapshot.Annotations)
	change.ResourceVersion = snapshot.ResourceVersion
	stored, err := p.API.Patch(ctx, store.CronWorkflows, p.key, change)
	if err != nil {
		return fmt.Errorf("writing the CronWorkflow: %w", err)
	}
	p.Cache.cronRead(stored)
	p.Report(ctx, p.key, d.outcome)
	return nil
}

func (p *pass) carryOut(ctx context.Context, s settlement) error {
	for _, c := range s.terminate {
		if err := p.patch(ctx, c, store.Change{Spec: spec.Workflow{Shutdown: spec.Terminate}}); err != nil {
			return fmt.Errorf("terminating workflow %s: %w", c.key.Name, err)
		}
	}
	for _, c := range s.release {
		if err := p.patch(ctx, c, store.Change{Labels: map[string]*string{api.LabelHeld: nil}}); err != nil {
			return fmt.Errorf("releasing workflow %s: %w", c.key.Name, err)
		}
	}
	for _, c := range s.delete {
		// A conflict means that it has been released or retried, which the watch will tell.
		switch err := p.API.DeleteWorkflow(ctx, c.key, c.resourceVersion, ""); {
		case err == nil || apierrors.IsNotFound(err):
			p.Cache.childGone(c.key.UID)
		case !apierrors.IsConflict(err):
			return fmt.Errorf("deleting workflow %s: %w", c.key.Name, err)
		}
	}
	return nil
}

func (p *pass) patch(ctx context.Context, c child, change store.Change) error {
	wf, err := p.API.Patch(ctx, store.Workflows, c.key, change)
	if err == nil {
		p.found(wf)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
