package cron

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// seeBurst shows an owner the held workflows of other CronWorkflows, at versions that no list of the test's reaches.
func (o *owner) seeBurst(namespace string) (held []*store.Object) {
	for i := range minBurst {
		name := fmt.Sprint("other", i, "-1000")
		wf := &store.Object{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, UID: types.UID(name), ResourceVersion: "1000000000",
			Labels: map[string]string{api.LabelHeld: name},
		}}
		o.Cache.childRead(wf)
		held = append(held, wf)
	}
	return held
}

// finishedInABurst returns an owner whose first workflow has just succeeded.
func finishedInABurst(w *world, namespace string) (*owner, []*store.Object) {
	o := w.newOwner()
	o.at(1, 0)
	w.finish(1, api.Succeeded)
	return o, o.seeBurst(namespace)
}

func TestAResultIsCountedWhenTheBurstEnds(t *testing.T) {
	w := newWorld(t, "")
	o, held := finishedInABurst(w, w.key.Namespace)
	if next := o.at(1, time.Second); w.record().Succeeded != 0 || !next.Equal(w.hour(1).Add(maxCountDelay)) {
		t.Errorf("the next reconcile is at %s, and the record is %+v", next, w.record())
	}
	for i, wf := range held {
		if woken := slices.Contains(o.Cache.ChildLeft(wf), w.key); woken != (i == len(held)-1) {
			t.Errorf("after %d of %d, woken is %t", i+1, len(held), woken)
		}
	}
	if o.reconcile(); w.record().Succeeded != 1 || len(o.Cache.bursts) > 0 {
		t.Errorf("%+v, with %v left", w.record(), o.Cache.bursts)
	}
}

func TestHeldWorkflowsThatAreBeingDeletedAreNoBurst(t *testing.T) {
	w := newWorld(t, "")
	o, held := finishedInABurst(w, w.key.Namespace)
	for _, wf := range held {
		deleting := &store.Object{ObjectMeta: wf.ObjectMeta}
		deleting.ResourceVersion, deleting.DeletionTimestamp = "1000000001", &metav1.Time{Time: w.now}
		o.Cache.childRead(deleting)
	}
	if o.at(1, time.Second); w.record().Succeeded != 1 {
		t.Errorf("%+v", w.record())
	}
}

func TestABurstHoldsUpNoCountThatMatters(t *testing.T) {
	for name, c := range map[string]struct {
		fields, namespace string
		after             time.Duration
	}{
		"in another namespace": {"", "other", time.Second},
		"that does not end":    {"", "default", maxCountDelay},
		"at a stop":            {"stopStrategy: {expression: cronworkflow.succeeded >= 1}", "default", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.fields)
			o, _ := finishedInABurst(w, c.namespace)
			if o.at(1, c.after); w.record().Succeeded != 1 {
				t.Errorf("%+v", w.record())
			}
		})
	}
}
