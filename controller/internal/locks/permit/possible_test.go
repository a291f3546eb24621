package permit

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

func marked(spec string) *api.Workflow {
	mark := Mark{UID: "uid", Parallelism: []Lock{ParallelismLock("own")}}
	return &api.Workflow{Spec: []byte(spec), ObjectMeta: metav1.ObjectMeta{
		Namespace: "own", Name: "w", UID: "uid", Annotations: map[string]string{api.AnnotationPermits: mark.String()},
	}}
}

func TestPossiblePermitsIncludeThoseThatComeAfterTheNextGrant(t *testing.T) {
	wf := marked(`{"synchronization": {"mutex": {"name": "whole"}}, "templates": [
		{"synchronization": {"semaphores": [{"namespace": "other", "configMapKeyRef": {"name": "c", "key": "k"}}]}},
		{"steps": [[{"inline": {"Synchronization": {"mutexes": [{"name": "gpu-{{item}}"}, {"namespace": "other", "name": "{{item}}"}]}}}]]},
		{"script": {"source": "{\"synchronization\": {\"mutex\": {\"name\": \"text\"}}}"}}]}`)
	wf.Status.StoredTemplates = map[string]json.RawMessage{"t": []byte(`{"synchronization": {"mutexes": [{"name": "d", "database": true}]}}`)}
	wf.Status.Synchronization = &api.SynchronizationStatus{}
	wf.Status.Synchronization.Mutex.Waiting = []api.MutexHolding{{Mutex: "third/Mutex/awaited"}}
	want := []Permit{
		{AnyNode, "other/ConfigMap/c/k"}, {AnyNode, "own/DatabaseMutex/d"}, {AnyName, "own/Mutex/gpu-"},
		{Workflow, "own/Mutex/whole"}, {Admission, ParallelismLock("own")}, {Workflow, "third/Mutex/awaited"},
	}
	if got := Possible(wf); !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestWhatNoSpecCouldAskForIsNotHeld(t *testing.T) {
	sound := Permit{"w-1", "own/Mutex/m"}
	permits := []Permit{sound, {"/reserved/" + AnyName, "other/Mutex/a"}, {strings.Repeat("x", 300), sound.Lock},
		{"", "own/Mutex/"}, {"", "own/Other/m"}, {"", "/Mutex/m"}, {"", sound.Lock + Lock(strings.Repeat("x", maxNameLength))}}
	wf, pod := marked(`{}`), &metav1.ObjectMeta{}
	wf.Status.Synchronization = &api.SynchronizationStatus{}
	for _, p := range permits {
		holding := &wf.Status.Synchronization.Mutex.Holding
		*holding = append(*holding, api.MutexHolding{Mutex: string(p.Lock), Holder: HolderName("own", "w", p.Holder)})
	}
	SetOnPod(pod, permits)
	for _, got := range [][]Permit{RecordOf(wf).Held(), OnPod(pod)} {
		if !slices.Equal(got, []Permit{sound}) {
			t.Errorf("it holds %.100v", got)
		}
	}
}
