package handback

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestAHandBackSeesTheDeletionOfArtifactsThrough(t *testing.T) {
	graceOver := &run{graceEnd: time.Now()}
	for _, c := range []struct {
		node              string
		phase             corev1.PodPhase
		awaited, recorded bool
	}{
		{"", corev1.PodPending, false, false},
		{"host", corev1.PodPending, true, false},
		{"host", corev1.PodRunning, true, false},
		{"host", corev1.PodSucceeded, false, false},
		{"host", corev1.PodFailed, false, true},
	} {
		artifactGC := []*corev1.Pod{{Spec: corev1.PodSpec{NodeName: c.node}, Status: corev1.PodStatus{Phase: c.phase}}}
		awaited, done := len(graceOver.stillRunning(nil, artifactGC)) == 1, recorded(nil, artifactGC)
		if awaited != c.awaited || done != c.recorded {
			t.Errorf("a %s pod on %q: awaited %t and recorded %t, want %t and %t", c.phase, c.node, awaited, done, c.awaited, c.recorded)
		}
	}
}
