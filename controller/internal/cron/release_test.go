package cron

import (
	"bytes"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// startNow starts an hour's workflow, and returns an owner whose clock agrees with the API server's about its creation.
// The workflow is still held, as its first owner got no further than the commit.
func (w *world) startNow(hour int) *owner {
	first := w.newOwner()
	first.reconcile()
	first.cutAt, first.landing = first.writes+2, true
	w.now = w.hour(hour)
	first.look().Reconcile(w.Context(), w.key)
	w.now = w.child(hour).CreationTimestamp.Time
	return w.newOwner()
}

func TestAHoldIsLeftToTheWorkflowsOwnerUntilItIsOverdue(t *testing.T) {
	w := newWorld(t, "")
	o := w.startNow(1)
	overdue := w.now.Add(releaseGrace)
	if next := o.reconcile(); !next.Equal(overdue) || o.writes != 0 {
		t.Errorf("%d writes, and the next reconcile is at %s, want %s", o.writes, next, overdue)
	}
	if released := o.Cache.Released(w.key); len(released) != 1 || released[0].UID != w.child(1).UID {
		t.Errorf("released: %v", released)
	}
	w.now = overdue
	o.Reconcile(w.Context(), w.key)
	w.expect("1", "")
	if released := o.Cache.Released(w.key); len(released) > 0 {
		t.Errorf("released with no hold: %v", released)
	}
}

func TestTheCreatorOfAHeldWorkflowNeedNotReadIt(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.reconcile()
	o.cutAt, w.now = o.writes+3, w.hour(1)
	o.Reconcile(w.Context(), w.key)
	created := w.child(1)
	o.Cache.ChildSeen(&store.Object{ObjectMeta: created.ObjectMeta})
	if released := o.Cache.Released(w.key); len(released) != 1 || !bytes.Contains(released[0].JSON, []byte(`"entrypoint"`)) {
		t.Fatalf("released: %v", released)
	}

	// The watch brings an edit, and a late reply must not hide it.
	w.label(1, map[string]*string{"edited": new("true")})
	edited := w.child(1)
	o.Cache.ChildSeen(edited)
	o.Cache.keepContent(created)
	if released := o.Cache.Released(w.key); len(released) != 1 || released[0].JSON != nil || released[0].ResourceVersion != edited.ResourceVersion {
		t.Errorf("released after an edit: %v", released)
	}
}

func TestAResultThatOnlyTheReplyToAPatchShowsIsCounted(t *testing.T) {
	w := newWorld(t, "")
	o := w.startNow(1)
	w.label(1, map[string]*string{api.LabelHeld: nil})
	w.finish(1, api.Succeeded)
	w.now = w.now.Add(time.Minute)
	o.reconcile()
	if r := w.record(); r.Succeeded != 1 || len(r.Active) > 0 {
		t.Errorf("%+v", r)
	}
}

func TestAWorkflowThatNoCommitListsIsNotReleased(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.reconcile()
	o.cutAt, w.now = o.writes+2, w.hour(1)
	o.Reconcile(w.Context(), w.key)
	w.expect("1(held)", "")
	if released := o.look().Cache.Released(w.key); len(released) > 0 {
		t.Errorf("released: %v", released)
	}
}

func TestAWorkflowThatReplacesAnotherIsReleasedOnlyAfterTheTermination(t *testing.T) {
	w := newWorld(t, "concurrencyPolicy: Replace")
	w.newOwner().at(1, 0)
	o := w.startNow(2)
	w.expect("1 2(held)", "")
	if released := o.Cache.Released(w.key); len(released) > 0 {
		t.Errorf("released: %v", released)
	}
	o.reconcile()
	w.expect("1 2", "")
}

func TestAnotherInstallationsWorkflowIsReleasedAtOnce(t *testing.T) {
	w := newWorld(t, "workflowMetadata: {labels: {"+api.LabelInstanceID+": other}}")
	w.startNow(1).reconcile()
	w.expect("1", "")
}

func TestAShardLabelDoesNotGetAWorkflowPastItsHold(t *testing.T) {
	w := newWorld(t, "workflowMetadata: {labels: {"+api.LabelShard+": '0'}}")
	w.newOwner().at(1, 0)
	if wf := w.child(1); wf.Labels[api.LabelShard] != "" {
		t.Errorf("%s", wf.JSON)
	}
}
