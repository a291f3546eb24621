package reconciler

import (
	"fmt"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func TestALargePodWaitsUntilTheOneBeforeIsNoLongerCounted(t *testing.T) {
	const gpu = `{"example.com/gpu": 1}`
	for name, c := range map[string]struct {
		first, second string
		waits         bool
	}{
		"processors":      {`{"cpu": "1200m"}`, `{"cpu": 2}`, true},
		"a device":        {gpu, gpu, true},
		"small":           {`{"cpu": "500m", "memory": "1Gi"}`, `{"cpu": "500m", "memory": "1Gi"}`, false},
		"other resources": {gpu, `{"memory": "8Gi"}`, false},
	} {
		for _, reported := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", phase reported: ", reported), func(t *testing.T) {
				w := submit(t)
				w.patch(fmt.Sprintf(`{"spec": {"templates": [{"name": "main", "steps": [[{"name": "a", "template": "one"}], [{"name": "b", "template": "two"}]]},
					{"name": "one", "container": {"image": "busybox", "command": ["true"], "resources": {"limits": %s}}},
					{"name": "two", "container": {"image": "busybox", "command": ["true"], "resources": {"limits": %s}}}]}}`, c.first, c.second))
				o := w.claim()
				o.work()
				o.bind("a")
				o.patchPod("a", `{"status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 0}}}]}}`, "status")
				// The owner's clock stands at the next pod's creation, however slow the machine is.
				o.reconciler.Env = stoppedClock{w, time.Now()}
				o.work()
				if gated := api.Gated(o.pod("b")); o.firstNode().Phase != api.Succeeded || gated != c.waits {
					t.Fatalf("the first step is %s, and the second is gated: %t", o.firstNode().Phase, gated)
				}
				if reported {
					o.patchPod("a", `{"status": {"phase": "Succeeded"}}`, "status")
				} else {
					o.reconciler.Env = stoppedClock{w, o.pod("b").CreationTimestamp.Add(maxOverlapWait)}
				}
				if o.work(); api.Gated(o.pod("b")) {
					t.Error("the second step still waits")
				}
			})
		}
	}
}

type stoppedClock struct {
	*world
	now time.Time
}

func (c stoppedClock) Now() time.Time { return c.now }
