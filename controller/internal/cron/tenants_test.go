package cron

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// leaveRoom fills the CronWorkflow's annotations but for so many bytes.
func (w *world) leaveRoom(bytes int) {
	const key = "padding"
	size := validation.TotalAnnotationSizeLimitB - bytes - len(key)
	for name, value := range w.cron().Annotations {
		if name != key {
			size -= len(name) + len(value)
		}
	}
	must(kube.Patch(w.Context(), store.CronWorkflows, w.key,
		store.Change{Annotations: map[string]*string{key: new(strings.Repeat("x", size))}}))
}

func TestSkipsGiveWayWhereTheAnnotationsAreFull(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.reconcile()
	w.leaveRoom(0)
	o.at(3, 0)
	if w.expect("3", ""); w.cron().Annotations[api.AnnotationSkipped] != "" {
		t.Error("the skips found room, so nothing was tested")
	}
}

func TestARecordThatCannotBeWrittenIsReportedAndLeavesOneWorkflow(t *testing.T) {
	w := newWorld(t, "")
	w.leaveRoom(0)
	o := w.newOwner()
	for hour := 1; hour <= 4; hour++ {
		o.at(hour, 0)
	}
	o.at(4, time.Second)
	w.expect("1(held)", "")
	if len(o.outcomes) != 2 || !strings.Contains(o.outcomes[0].Refusal, "metadata.annotations") {
		t.Errorf("it reported %+v, want the refusal once at the third hour and once at the fourth", o.outcomes)
	}
	w.leaveRoom(10_000)
	o.at(4, 10*time.Second)
	if w.runs[4] != 1 || len(w.runs) != 1 || w.child(1) != nil {
		t.Errorf("with room again, these hours ran: %v", w.runs)
	}
}

type readCounter struct {
	store.Objects
	reads int
}

func (c *readCounter) Get(ctx context.Context, resource store.Resource, namespace, name string) (*store.Object, error) {
	c.reads++
	return c.Objects.Get(ctx, resource, namespace, name)
}

func TestAForgedActiveListCostsFewReadsAndCountsNothingTwice(t *testing.T) {
	w := newWorld(t, "")
	o := w.newOwner()
	o.at(1, 0)
	w.finish(1, api.Succeeded)
	forged := w.record().status
	forged.Active = slices.Repeat(forged.Active, 3)
	for i := range 3 * maxUnknown {
		forged.Active = append(forged.Active, corev1.ObjectReference{Name: fmt.Sprint("w", i), UID: types.UID(fmt.Sprint(i))})
	}
	must(kube.Patch(t.Context(), store.CronWorkflows, w.key, store.Change{Status: forged}))
	counter := &readCounter{Objects: kube}
	o.Objects = counter
	o.at(1, time.Second)
	if r := w.record(); counter.reads > maxUnknown+5 || r.Succeeded != 1 || len(r.Active) > 0 {
		t.Errorf("after %d reads, %d have succeeded and %d are active", counter.reads, r.Succeeded, len(r.Active))
	}
}
