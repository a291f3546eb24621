package cron

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/language/plan"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Offline makes a replica's decisions for one CronWorkflow, and keeps their record in memory.
type Offline struct {
	Cron   *plan.Cron
	record record
}

// Turn is what an Offline has decided at one time.
type Turn struct {
	// Start is a workflow to create, or nil. Terminate lists those that it replaces.
	Start     *api.Workflow
	Terminate []types.UID
	Skipped   []Skip
	SpecError string
	// Next is when to decide again if no workflow ends first. Zero means never.
	Next time.Time
}

// Decide is given the workflows that earlier turns have started, as they now stand.
func (o *Offline) Decide(now time.Time, workflows []*api.Workflow) (turn Turn) {
	d := decision{record: o.record, cron: o.Cron, children: childSet{}, now: now}
	for _, wf := range workflows {
		d.children[wf.UID] = childOf(&store.Object{ObjectMeta: wf.ObjectMeta})
	}
	d.refresh()
	due, next := d.choose()
	if !due.IsZero() {
		turn.Start = o.Cron.Workflow(due)
		turn.Start.UID = types.UID(turn.Start.Name)
		c := childOf(&store.Object{ObjectMeta: turn.Start.ObjectMeta})
		c.held = true
		d.children[c.key.UID] = c
		d.started(c)
		for _, replaced := range d.childActions(&o.Cron.Cron, d.children).terminate {
			turn.Terminate = append(turn.Terminate, replaced.key.UID)
		}
		next = d.next()
	}
	o.record = d.record
	turn.Skipped, turn.SpecError, turn.Next = d.outcome.Skipped, d.specError, next
	return turn
}
