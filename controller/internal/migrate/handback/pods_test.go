package handback

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
)

// Its log and outputs would otherwise be reported after the hand-back, to nobody.
func TestAHandBackWaitsForADaemonOnlyWhileItIsBeingStopped(t *testing.T) {
	now := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		deadline *int64
		deleted  *metav1.Time
		after    time.Duration
		awaited  bool
	}{
		"running":             {},
		"with a deadline":     {deadline: new(int64(600))},
		"stopped":             {deadline: new(int64(1)), awaited: true},
		"stopped, and silent": {deadline: new(int64(1)), after: time.Hour},
		"deleted":             {deleted: new(metav1.NewTime(now.Add(time.Minute))), awaited: true},
		"deleted, and silent": {deleted: new(metav1.NewTime(now.Add(time.Minute))), after: time.Hour},
	} {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Finalizers: []string{api.Finalizer}, DeletionTimestamp: c.deleted,
				Annotations: map[string]string{"oarlock.dev/layout": `{"daemon": true}`, pod.AnnotationStoppedAt: "1000"},
			},
			Spec:   corev1.PodSpec{NodeName: "host", Containers: []corev1.Container{{Name: "main"}}, ActiveDeadlineSeconds: c.deadline},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: running, Ready: true}}},
		}
		if got := awaited(p, time.Time{}, now.Add(c.after)); got != c.awaited {
			t.Errorf("%s: awaited is %t", name, got)
		}
	}
}
