package stages

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// BenchmarkAFanOutThatWaits gives what the record adds to one reconcile and its commit.
func BenchmarkAFanOutThatWaits(b *testing.B) {
	awaitLock := func(n *api.Node, lock string) {
		n.Message, n.Synchronization.Waiting = "Waiting for "+lock+" lock. Lock status: 0/1", lock
	}
	for name, hold := range map[string]func(*api.SynchronizationStatus, *api.Node){
		"its turn": func(_ *api.SynchronizationStatus, n *api.Node) { n.Message = statustext.PodQueued.Message() },
		"a quota": func(_ *api.SynchronizationStatus, n *api.Node) {
			n.Message = statustext.WaitingForPod.With(`pods "` + n.ID + `" is forbidden: exceeded quota: q, requested: pods=1, used: pods=9, limited: pods=9`)
		},
		"one lock": func(_ *api.SynchronizationStatus, n *api.Node) { awaitLock(n, "n/Mutex/m") },
		"a lock each": func(locks *api.SynchronizationStatus, n *api.Node) {
			awaitLock(n, "n/Mutex/"+n.ID)
			locks.Mutex.Waiting = append(locks.Mutex.Waiting, api.MutexHolding{Mutex: n.Synchronization.Waiting, Holder: "n/other"})
		},
	} {
		b.Run(name, func(b *testing.B) {
			s := newScene()
			s.wf.Status.Synchronization = &api.SynchronizationStatus{}
			for i := range 10_000 {
				n := &api.Node{ID: fmt.Sprint("w-", i), Type: api.TypePod, Phase: api.Pending, StartedAt: stored(0)}
				s.wf.Status.Nodes[n.ID] = n
				hold(s.wf.Status.Synchronization, n)
			}
			open := s.openPods()
			for b.Loop() {
				s.SeePods(s.wf, open, func(string) *corev1.Pod { return nil }, at(5))
				s.commit()
			}
		})
	}
}

func TestACommitMakesNothingAgainForStepsThatHaveNotChanged(t *testing.T) {
	s := newScene()
	for i := range 600 {
		n := &api.Node{ID: fmt.Sprint("w-", i), Name: fmt.Sprint(i), Type: api.TypePod, Phase: api.Pending, StartedAt: stored(0)}
		s.wf.Status.Nodes[n.ID] = n
	}
	s.pod = nil
	s.see(1)
	for i := range 300 {
		s.wf.Status.Nodes[fmt.Sprint("w-", i)].Phase = api.Succeeded
	}
	s.see(3)
	s.commit()
	first, open := s.wf.Annotations[api.AnnotationTimeline], s.openPods()
	allocations := testing.AllocsPerRun(3, func() {
		s.SeePods(s.wf, open, func(string) *corev1.Pod { return nil }, at(3))
		s.commit()
	})
	if got := s.wf.Annotations[api.AnnotationTimeline]; got != first || len(got) < 3000 || allocations > 50 {
		t.Errorf("%v allocations made a record of %d bytes, after one of %d", allocations, len(got), len(first))
	}
}

func TestARecordThatIsKeptUpEqualsOneThatIsMadeAfresh(t *testing.T) {
	s := newScene()
	for i := range 40 {
		n := &api.Node{ID: fmt.Sprint("w-", i), Name: fmt.Sprint(i), Type: api.TypePod, Phase: api.Pending, StartedAt: stored(float64(i % 7))}
		s.wf.Status.Nodes[n.ID] = n
	}
	s.see(7)
	for i := range 40 {
		s.node = s.wf.Status.Nodes[fmt.Sprint("w-", i)]
		s.finish([]api.Phase{api.Succeeded, api.Succeeded, api.Failed}[i%3], float64(8+i/4))
		kept := s.Encode(s.wf, 400)
		fresh := Recorder{steps: map[string]*step{}}
		for id, known := range s.steps {
			fresh.steps[id] = &step{sequence: known.sequence}
		}
		if fresh.Load(s.wf, s.openPods(), at(20)); kept == "" || kept != fresh.Encode(s.wf, 400) {
			t.Fatalf("after %d steps the record is\n%s\nand not\n%s", i+1, kept, fresh.Encode(s.wf, 400))
		}
	}
	if len(s.unsettled) > 0 {
		t.Errorf("entries are still made for %v", s.unsettled)
	}
}
