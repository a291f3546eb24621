package pod

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// savingPod is a running pod whose wait container brings oarlock-exec and stores the outputs.
func savingPod(wait, main corev1.ContainerState) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	_ = (&layout{Followers: []string{waitName}, Reporter: waitName, Saves: true, LateInstall: true}).storeLayout(p)
	p.Status.Phase = corev1.PodRunning
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: waitName, State: wait}, {Name: mainName, State: main}}
	return p
}

func TestAnUploadMayTakeAsLongAsItNeeds(t *testing.T) {
	at := metav1.Unix(1000, 0)
	for code, want := range map[int32]api.Phase{0: api.Running, 1: api.Running, exitKilled: api.Failed} {
		p := savingPod(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at}},
			corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: at, FinishedAt: at}})
		if got := Assess(p, nil, at.Add(time.Hour)); got.Phase != want {
			t.Errorf("an hour after exit code %d the step is %s, want %s", code, got.Phase, want)
		}
	}
}

func TestOnlyAStepThatNeverRanCanHaveMissedItsHelper(t *testing.T) {
	pulling := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
	for started, want := range map[int64]bool{0: true, 1000: false} {
		p := savingPod(pulling, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 128, StartedAt: metav1.Unix(started, 0), Message: `exec: "/var/run/argo/oarlock-exec": no such file or directory`,
		}})
		if got := Assess(p, nil, time.Unix(1001, 0)); got.HelperMissing != want {
			t.Errorf("started at %d: %+v", started, got)
		}
	}
}
