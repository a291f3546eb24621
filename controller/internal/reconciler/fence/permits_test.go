package fence

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

func TestAPodKeepsItsPermitsUntilItExits(t *testing.T) {
	deleted := metav1.NewTime(time.Unix(1000, 0))
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	for name, c := range map[string]struct {
		phase corev1.PodPhase
		state corev1.ContainerState
		grace int64
		after time.Duration
		keeps bool
	}{
		"slow to stop":        {corev1.PodRunning, running, 30, time.Hour, true},
		"exited":              {corev1.PodFailed, exited, 30, 0, false},
		"just forced":         {corev1.PodRunning, running, 0, forcedGracePeriod - time.Second, true},
		"forced, then silent": {corev1.PodRunning, running, 0, forcedGracePeriod, false},
	} {
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Annotations: map[string]string{api.AnnotationPermits: "m"}, Finalizers: []string{api.Finalizer},
				DeletionTimestamp: &deleted, DeletionGracePeriodSeconds: &c.grace,
			},
			Spec:   corev1.PodSpec{NodeName: "host", Containers: []corev1.Container{{Name: "main"}}},
			Status: corev1.PodStatus{Phase: c.phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: c.state}}},
		}
		if s := LetGo(p, DeleteNow).UnlessUsingPermits(p, "3", deleted.Add(c.after)); s.Change.Complete == c.keeps {
			t.Errorf("%s: the removal of its finalizer is %t", name, s.Change.Complete)
		}
	}
}

func TestAPermitHasExitedOnlyIfNothingCanRunUnderItAgain(t *testing.T) {
	began := metav1.NewTime(time.Unix(1000, 0))
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: began}}
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: began, FinishedAt: began}}
	for name, c := range map[string]struct {
		phase           corev1.PodPhase
		state           corev1.ContainerState
		holder, message string
		want            int
	}{
		"exited":                   {corev1.PodSucceeded, exited, "w", "", 1},
		"running":                  {corev1.PodRunning, running, "w", "", 0},
		"refused, and may restart": {corev1.PodFailed, corev1.ContainerState{}, "w", "", 0},
		"an attempt of the holder": {corev1.PodFailed, exited, "retry", "", 0},
		"from before a retry":      {corev1.PodFailed, exited, "w", statustext.PodQueued.Message(), 0},
	} {
		node := &api.Node{ID: "w", Name: "w", Type: api.TypePod, Phase: api.Pending, Message: c.message, StartedAt: began}
		wf := &api.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: api.Status{Nodes: map[string]*api.Node{"w": node}}}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "w", Annotations: map[string]string{api.AnnotationNodeID: "w", api.AnnotationAdmitted: "true"}},
			Spec:       corev1.PodSpec{NodeName: "host", Containers: []corev1.Container{{Name: "main"}}},
			Status:     corev1.PodStatus{Phase: c.phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: c.state}}},
		}
		permit.SetOnPod(&p.ObjectMeta, []permit.Permit{{Holder: c.holder, Lock: "ns/Mutex/m"}})
		if got := NewPodIndex(wf, Stamp{}).ExitedPermits(Pods{ByName: map[string]*corev1.Pod{"w": p}}); len(got) != c.want {
			t.Errorf("%s: %v have exited", name, got)
		}
	}
}
