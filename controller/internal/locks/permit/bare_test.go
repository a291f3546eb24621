package permit

import (
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestBareHoldersAreReadAndWritten(t *testing.T) {
	const (
		mutex     Lock = "ns/Mutex/m"
		semaphore Lock = "ns/ConfigMap/limits/all"
		root           = "w"
	)
	for synchronization, holding := range map[string]map[string][]Lock{
		`{"mutex": {"name": "m"}}`:                                             {Workflow: {mutex}, "w-1": {semaphore}, "w-2": {semaphore}},
		`{"mutexes": [{"name": "{{workflow.parameters.p}}"}]}`:                 {Workflow: {mutex}, root: {semaphore}},
		`{"semaphore": {"configMapKeyRef": {"name": "limits", "key": "all"}}}`: {Workflow: {semaphore}, root: {mutex}},
		`{"mutex": {"name": "other"}}`:                                         {Workflow: {"ns/Mutex/other"}, root: {mutex}},
		`null`:                                                                 {root: {mutex}},
	} {
		record := Record{Holding: holding}
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "w", UID: "uid"},
			Spec: []byte(`{"synchronization":` + synchronization + `}`)}
		wf.Status.Synchronization = record.Status("ns", "w")
		wf.Status.Synchronization = WithBareHolders(wf)
		if got := RecordOf(wf).Held(); !slices.Equal(got, record.Held()) {
			t.Errorf("under %s it holds %v, want %v", synchronization, got, record.Held())
		}
	}

	wf := &api.Workflow{}
	wf.Status.Synchronization = Record{Holding: map[string][]Lock{Workflow: {mutex}, "w-1": {semaphore}}}.Status("ns", "w")
	var want api.SynchronizationStatus
	want.Mutex.Holding = []api.MutexHolding{{Mutex: string(mutex), Holder: "w"}}
	want.Semaphore.Holding = []api.SemaphoreHolding{{Semaphore: string(semaphore), Holders: []string{"w-1"}}}
	if got := WithBareHolders(wf); !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, want %+v", *got, want)
	}
}
