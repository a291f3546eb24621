package reconciler

import (
	"io"
	"testing"
	"time"
)

func TestALateAdoptionDoesNotHoldAPodForGood(t *testing.T) {
	w := submit(t)
	w.argoCreatesPod()
	w.patchPod("a", `{"metadata":{"labels":{"oarlock.dev/shard":"0"}}}`)
	o := w.claim()
	var adopt func() error
	o.faults["label"] = func(send func() error) error { adopt = send; return io.ErrUnexpectedEOF }
	if _ = o.pass(); adopt == nil {
		t.Fatalf("the pod was not adopted: %v", o.writes)
	}
	w.argoReports("42")
	w.argoPodEnds()
	for range 2 {
		w.skew += time.Second
		o.work()
	}
	if err := adopt(); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		w.skew += time.Second
		o.work()
	}
	if p := w.pod("a"); held(p) {
		t.Errorf("the pod is left with %v", p.Finalizers)
	}
}
