package pod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
)

func TestAStepUnderALockIsAwaitedOnASilentNode(t *testing.T) {
	locked := func(p *corev1.Pod) { p.Annotations[api.AnnotationPermits] = `[{"lock":"ns/Mutex/m"}]` }
	running := runs("main")
	for name, c := range map[string]struct {
		events []event
		want   api.Phase
	}{
		"under a lock":     {[]event{running, locked, deleted(8, 1)}, api.Running},
		"with no lock":     {[]event{running, deleted(8, 1)}, api.Error},
		"deleted by force": {[]event{running, locked, deleted(8, 0)}, api.Error},
		"out of service":   {[]event{running, locked, deleted(8, 1), failed}, api.Error},
		"seen to exit":     {[]event{exits("main", 143), locked, deleted(8, 1)}, api.Error},
	} {
		o := assess(t, podAfter(t, plain, append(c.events, disrupted("DeletionByTaintManager"))...), nil)
		if o.Phase != c.want || !strings.Contains(o.Message, "DeletionByTaintManager") || strings.Contains(o.Message, "out of service") != (c.want == api.Running) {
			t.Errorf("%s: %s with %q", name, o.Phase, o.Message)
		}
	}
}
