package cron

import (
	"fmt"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

func TestAScheduledTimeRunsOnceWhereverItsOwnerStops(t *testing.T) {
	for write := 1; write <= 3; write++ {
		for variant := range 8 {
			landing, dies, deleted := variant&1 != 0, variant&2 != 0, variant&4 != 0
			t.Run(fmt.Sprint("write ", write, " landing ", landing, " dies ", dies, " deleted ", deleted), func(t *testing.T) {
				w := newWorld(t, "")
				o := w.newOwner()
				o.reconcile()
				o.cutAt, o.landing = o.writes+write, landing
				o.at(1, 0)
				recorded := len(w.record().Active) == 1
				want := map[bool]int{true: w.runs[1], false: 1}[deleted && recorded]
				if deleted && w.child(1) != nil {
					w.delete(1)
				}
				if dies {
					o = w.newOwner()
				}
				o.at(1, 5*time.Second)
				o.at(1, 6*time.Second)
				if w.expect(map[bool]string{false: "1"}[deleted && recorded], ""); w.runs[1] != want {
					t.Errorf("the workflow ran %d times, want %d", w.runs[1], want)
				}
			})
		}
	}
}

func TestADeposedOwnerCannotRepeatAScheduledTimeThatHasLeftNoTrace(t *testing.T) {
	w := newWorld(t, "successfulJobsHistoryLimit: 0")
	deposed := w.newOwner()
	deposed.reconcile()
	successor := w.newOwner()
	successor.at(1, 0)
	w.finish(1, api.Succeeded)
	successor.at(1, time.Second)
	w.expect("", "")

	deposed.reconcile()
	w.expect("1(held)", "")
	successor.at(1, 2*time.Second)
	w.expect("", "")
	if r := w.record(); w.runs[1] != 1 || r.Succeeded != 1 {
		t.Errorf("the workflow ran %d times, and was counted %d times", w.runs[1], r.Succeeded)
	}
}

func TestAStaleCacheCountsNothingTwiceAndDeletesNothingThatRuns(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.reconcile()
	o.cutAt = o.writes + 3
	o.at(1, 0)
	sawHeld := w.newOwner()
	o.at(1, time.Second)
	sawRunning := w.newOwner()
	w.finish(1, api.Failed)
	o.at(1, 2*time.Second)

	for _, stale := range []*owner{sawHeld, sawRunning} {
		stale.Cache.CronSeen(w.cron())
		stale.reconcile()
		stale.look().reconcile()
	}
	if w.expect("1", ""); w.record().Failed != 1 || len(w.record().Active) != 0 {
		t.Errorf("%+v", w.record())
	}
}

func TestAHeldWorkflowGoesWithItsCronWorkflow(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.at(1, 0)
	o.cutAt = o.writes + 2
	o.at(2, 0)
	w.expect("1 2(held)", "")
	o.look()
	must(admin.Delete().AbsPath("/apis", api.APIVersion, "namespaces/default/cronworkflows", w.key.Name).
		Param("propagationPolicy", "Orphan").DoRaw(t.Context()))
	for end := time.Now().Add(time.Minute); w.child(2) != nil && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		children := w.list()
		o.Cache.CronsListed(nil, store.VersionOf(children.ResourceVersion))
		o.Cache.ChildrenListed(children.Items, store.VersionOf(children.ResourceVersion))
		o.reconcile()
	}
	if w.child(1) == nil || w.child(2) != nil {
		t.Errorf("want only the workflow that was running, got %d", len(w.list().Items))
	}
}

func TestAScheduledTimeCostsThreeWritesAndWaitingNone(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.reconcile()
	o.writes = 0
	if next := o.at(0, time.Minute); !next.Equal(w.hour(1)) || o.writes != 0 {
		t.Errorf("%d writes, and the next reconcile is at %s", o.writes, next)
	}
	o.at(1, 0)
	if next := o.at(1, time.Second); !next.Equal(w.hour(2)) || o.writes != 3 {
		t.Errorf("%d writes, and the next reconcile is at %s", o.writes, next)
	}
}
