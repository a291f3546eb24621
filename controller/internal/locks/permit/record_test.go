package permit

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestAForgedRecordHoldsNoOtherNamespacesParallelism(t *testing.T) {
	mutex := NewLock("own", Mutex, "m")
	mark := Mark{UID: "uid", Admitted: true, Parallelism: []Lock{ParallelismLock(""), ParallelismLock("other"), ParallelismLock("own"),
		NewLock("other", Mutex, "m")}}
	status := &api.SynchronizationStatus{}
	status.Semaphore.Holding = []api.SemaphoreHolding{
		{Semaphore: string(ParallelismLock("")), Holders: []string{"own/w/a", "own/w/b"}},
		{Semaphore: string(ParallelismLock("other")), Holders: []string{"own/w"}},
	}
	status.Mutex.Holding = []api.MutexHolding{{Mutex: string(ParallelismLock("other")), Holder: "own/w/a"},
		{Mutex: string(mutex), Holder: "own/w"}}
	wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Namespace: "own", Name: "w", UID: "uid",
		Annotations: map[string]string{api.AnnotationPermits: mark.String()}}}
	wf.Status.Synchronization = status

	want := []Permit{{Admission, ParallelismLock("")}, {Workflow, mutex}, {Admission, ParallelismLock("own")}}
	if got := RecordOf(wf).Held(); !slices.Equal(got, want) {
		t.Errorf("it holds %v, want %v", got, want)
	}
}
