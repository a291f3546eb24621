package controller

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestAReleaseSeesTheDeletionOfArtifactsThrough(t *testing.T) {
	impatient := &release{ReleaseOptions: ReleaseOptions{Patience: new(time.Duration(0))}}
	for _, c := range []struct {
		host              string
		phase             corev1.PodPhase
		awaited, recorded bool
	}{
		{"", corev1.PodPending, false, false},
		{"host", corev1.PodPending, true, false},
		{"host", corev1.PodRunning, true, false},
		{"host", corev1.PodSucceeded, false, false},
		{"host", corev1.PodFailed, false, true},
	} {
		collectors := []*corev1.Pod{{Spec: corev1.PodSpec{NodeName: c.host}, Status: corev1.PodStatus{Phase: c.phase}}}
		awaited, done := len(impatient.stillRunning(nil, collectors)) == 1, recorded(nil, collectors)
		if awaited != c.awaited || done != c.recorded {
			t.Errorf("a %s pod on %q: awaited %t and recorded %t, want %t and %t", c.phase, c.host, awaited, done, c.awaited, c.recorded)
		}
	}
}
