package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// maxUnfinished keeps the load from burying a slow machine's kubelet, which must also start the installation's pods.
const maxUnfinished = 8

func unfinished(ns *rig.Namespace, names []string) (count int) {
	for _, name := range names {
		if ns.Workflow(name).Finished.IsZero() {
			count++
		}
	}
	return count
}

// underLoad makes a change while two-step workflows arrive, checks that each step ran once, and returns the waits, longest last.
func underLoad(t *testing.T, change func()) (waits []invariants.Wait) {
	ns := cluster.Namespace(t)
	object := ns.Object("load", "podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}",
		"{name: main, steps: [[{name: one, template: one}], [{name: two, template: two}]]}", rig.Shell("one", "sleep 1"), rig.Shell("two", ""))
	changed, submitted := make(chan struct{}), make(chan []string)
	go func() {
		var names []string
		for ticks := time.Tick(*every); ; {
			if unfinished(ns, names) < maxUnfinished {
				object.SetName(fmt.Sprint("load-", len(names)))
				if _, err := ns.WorkflowAPI.Create(t.Context(), object, metav1.CreateOptions{}); err == nil {
					names = append(names, object.GetName())
				}
			}
			select {
			case <-ticks:
			case <-changed:
				submitted <- names
				return
			case <-t.Context().Done():
				return
			}
		}
	}()
	// By now workflows are at every stage.
	ns.AwaitPod("load-3", "a pod", func(invariants.Pod) bool { return true })
	start := time.Now()
	change()
	took := time.Since(start)
	close(changed)
	names := <-submitted
	for _, name := range names {
		ns.Expect(name, api.Succeeded)
		ns.ExpectRuns(name, rig.Runs{"one": 1, "two": 1})
		waits = append(waits, ns.Waits(name)...)
	}
	slices.SortFunc(waits, func(a, b invariants.Wait) int { return cmp.Compare(a.Length(), b.Length()) })
	t.Logf("it took %s; %d workflows, median wait %s, longest %s", took.Round(time.Second), len(names),
		waits[len(waits)/2].Length().Round(time.Millisecond), waits[len(waits)-1].Length().Round(time.Millisecond))
	return waits
}
