package pod

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

func TestOnlyMissingOptionalInputsLoseTheirLocation(t *testing.T) {
	key := storage.Location{S3: &storage.S3{Key: "k"}}
	inputs := &api.Inputs{Artifacts: []storage.Artifact{
		{Name: "a", Optional: true, Location: key}, {Name: "ab", Optional: true, Location: key}, {Name: "needed", Location: key},
		{Name: "gone", Optional: true},
	}}
	both := job.MissingInputs{"a", "ab"}.Error()
	for _, c := range []struct {
		container, message string
		// left are the inputs that still have a location, or nil if the pod is not to be replaced.
		left []string
	}{
		{initName, both, []string{"needed"}},
		{initName, job.MissingInputs{"ab"}.Error(), []string{"a", "needed"}},
		{initName, strings.TrimSuffix(job.MissingInputs{"ab"}.Error(), "b;"), nil},
		{initName, job.MissingInputs{"needed", "gone"}.Error(), nil},
		{initName, "artifact a failed to load", nil},
		{"own", both, nil},
	} {
		p := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, InitContainerStatuses: []corev1.ContainerStatus{{
			Name: c.container, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: wire.ExitOwnFailure,
				Message: c.message}},
		}}}}
		var left []string
		if rest := WithoutMissingInputs(inputs, p); rest != nil {
			for _, a := range rest.Artifacts {
				if a.Given() {
					left = append(left, a.Name)
				}
			}
		}
		if !slices.Equal(left, c.left) {
			t.Errorf("%s saying %q leaves %q, want %q", c.container, c.message, left, c.left)
		}
	}
}
