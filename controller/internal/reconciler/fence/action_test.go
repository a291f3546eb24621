package fence

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

func TestTheActionForThePodOfAFinishedNode(t *testing.T) {
	nodeEnd := time.Unix(1000, 0)
	workflowEnd := nodeEnd.Add(time.Minute)
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	complete, unwatch := PodChange{Complete: true}, PodChange{Complete: true, Unwatch: true}

	for name, c := range map[string]struct {
		node, workflow   api.Phase
		state            corev1.ContainerState
		gc               string
		stopped, unbound bool
		after            time.Duration
		want             Action
	}{
		"no podGC":           {node: api.Succeeded, state: exited, want: Action{Change: unwatch, Done: true}},
		"before the delay":   {node: api.Failed, state: exited, gc: "OnPodCompletion/5s", want: Action{Change: complete, RecheckAt: nodeEnd.Add(5 * time.Second)}},
		"after the delay":    {node: api.Failed, state: exited, gc: "OnPodCompletion/5s", after: 5 * time.Second, want: Action{Delete: Collect, Change: unwatch, Done: true}},
		"a failure is kept":  {node: api.Failed, state: exited, gc: "OnPodSuccess/0s", want: Action{Change: unwatch, Done: true}},
		"workflow runs on":   {node: api.Succeeded, state: exited, gc: "OnWorkflowSuccess/0s", want: Action{Change: complete}},
		"workflow failed":    {node: api.Succeeded, workflow: api.Failed, state: exited, gc: "OnWorkflowSuccess/0s", want: Action{Change: unwatch, Done: true}},
		"workflow succeeded": {node: api.Failed, workflow: api.Succeeded, state: exited, gc: "OnWorkflowSuccess/0s", after: time.Minute, want: Action{Delete: Collect, Change: unwatch, Done: true}},
		"perhaps started":    {node: api.Failed, want: Action{Change: PodChange{Stop: true, StoppedAt: 1000}, RecheckAt: nodeEnd.Add(3 * time.Second)}},
		"still pulling":      {node: api.Failed, stopped: true, after: 3 * time.Second, want: Action{Delete: DeleteNow, Change: unwatch, Done: true}},
		"not scheduled":      {node: api.Failed, unbound: true, want: Action{Delete: DeleteNow, Change: unwatch, Done: true}},
		"running":            {node: api.Failed, state: running, want: Action{Change: PodChange{Stop: true, StoppedAt: 1000}, RecheckAt: nodeEnd.Add(40 * time.Second)}},
		"stopping":           {node: api.Failed, state: running, stopped: true, want: Action{RecheckAt: nodeEnd.Add(40 * time.Second)}},
		"will not stop":      {node: api.Failed, state: running, stopped: true, after: 40 * time.Second, want: Action{Delete: DeleteNow, Change: unwatch, Done: true}},
	} {
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: api.Status{
			Phase: c.workflow, FinishedAt: metav1.NewTime(workflowEnd),
			Nodes: map[string]*api.Node{"w": {ID: "w", Name: "w", Type: api.TypePod, Phase: c.node, FinishedAt: metav1.NewTime(nodeEnd)}},
		}}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: "w", Finalizers: []string{api.Finalizer}, Labels: map[string]string{api.LabelShard: "3"},
				Annotations: map[string]string{api.AnnotationNodeID: "w", api.AnnotationPodGCStrategy: c.gc},
			},
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: c.state}}},
		}
		if !c.unbound {
			p.Spec.NodeName = "host"
		}
		if c.stopped {
			p.Spec.ActiveDeadlineSeconds = new(int64(1))
		}
		if got := NewPodIndex(wf, Stamp{}).Action(p, "3", nodeEnd.Add(c.after)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestThePodOfAStoppingNodeIsStoppedAndKept(t *testing.T) {
	since := time.Unix(1000, 0)
	deleted := Action{Delete: DeleteNow, Change: PodChange{Shard: "3"}}
	for name, c := range map[string]struct {
		edit  func(*corev1.Pod)
		after time.Duration
		want  Action
	}{
		"running":       {func(*corev1.Pod) {}, 0, Action{Change: PodChange{Stop: true, StoppedAt: 1000}, RecheckAt: since.Add(40 * time.Second)}},
		"will not stop": {func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(1)) }, time.Minute, deleted},
		"gated": {func(p *corev1.Pod) {
			p.Spec.NodeName, p.Spec.SchedulingGates = "", []corev1.PodSchedulingGate{{Name: api.SchedulingGate}}
		}, 0, deleted},
		"being deleted": {func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: since} }, time.Minute, Action{}},
		"ended":         {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, time.Minute, Action{}},
	} {
		at := metav1.NewTime(since)
		wf := &api.Workflow{
			ObjectMeta: metav1.ObjectMeta{Name: "w", Annotations: map[string]string{api.AnnotationStarting: "uid"}},
			Status: api.Status{Nodes: map[string]*api.Node{
				"w": {ID: "w", Name: "w", Type: api.TypePod, Phase: api.Running, Message: statustext.Stopping.With("timeout"), StartedAt: at, FinishedAt: at},
			}},
		}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: "w", UID: "uid", Finalizers: []string{api.Finalizer}, Labels: map[string]string{api.LabelShard: "3"},
				Annotations: map[string]string{api.AnnotationNodeID: "w"},
			},
			Spec:   corev1.PodSpec{NodeName: "host"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		}
		c.edit(p)
		if got := NewPodIndex(wf, Stamp{}).Action(p, "3", since.Add(c.after)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
