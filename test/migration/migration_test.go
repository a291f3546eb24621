package migration

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var size = flag.Int("workflows", 50, "how many workflows are in flight")

func awaitLeader(t *testing.T, identity string) {
	t.Helper()
	rig.Await(t, identity+" to hold the Lease", func() bool {
		lease, err := cluster.Kube.CoordinationV1().Leases(local.Namespace).Get(t.Context(), install.ArgoLeaseName(""), metav1.GetOptions{})
		return err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == identity
	})
}

// flight is the workflows of the test. The queued ones wait for a lock until the end.
type flight struct {
	*rig.Namespace
	t               *testing.T
	running, queued []string
	shapes          map[string]shape
}

func (f *flight) submit() {
	all := shapes(argo3(f.t, "workflow-controller"))
	rules, err := argoversion.Parse(argoVersion)
	rig.Check(f.t, err)
	if rules.BareLockHolders {
		// After any start, such an Argo takes the entrypoint's lock for the workflow's, and waits for it for ever.
		all = slices.DeleteFunc(all, func(s shape) bool { return s.name == "root" })
	}
	for i := range *size {
		s := all[i%len(all)]
		name := f.Submit(fmt.Sprintf("%s-%d", s.name, i), s.settings, s.templates...)
		f.shapes[name] = s
		if s.permits > 0 && i/len(all) >= s.permits {
			f.queued = append(f.queued, name)
			continue
		}
		f.running = append(f.running, name)
		if s.permits > 0 {
			f.awaitStep(name, "first") // So it is these that hold the permits.
		}
	}
}

func (f *flight) awaitStep(name, step string) {
	f.Await(name, "the start of "+step, func(invariants.Workflow) bool { return f.Alive(name, step) })
}

func (f *flight) podOf(name, step string) invariants.Pod {
	return f.AwaitPod(name, "the pod of "+step, func(p invariants.Pod) bool { return strings.Contains(p.Name, "-"+step+"-") })
}

// expectLocksHeld checks that no workflow got past a lock that another held, under any of the controllers.
func (f *flight) expectLocksHeld() {
	f.t.Helper()
	for _, stay := range f.Stays() {
		if stay.Concurrent > permits {
			f.t.Errorf("%s ran as holder %d of a semaphore of %d", stay.Workflow, stay.Concurrent, permits)
		}
	}
	for _, holder := range f.running {
		for _, waiter := range f.queued {
			s := f.shapes[holder]
			if s.permits == 1 && s.name == f.shapes[waiter].name && !f.podOf(waiter, "first").Started.After(f.podOf(holder, "third").Started) {
				f.t.Errorf("%s started while %s held their mutex", waiter, holder)
			}
		}
	}
}

// The controllers that can make a pod.
const byArgo, byOarlock = false, true

// expectMakers checks who made the pods of a step.
func (f *flight) expectMakers(step string, wantOarlock bool) {
	f.t.Helper()
	for _, name := range f.running {
		p := f.podOf(name, step)
		if made := p.Annotations[api.AnnotationFence] != ""; made != wantOarlock {
			f.t.Errorf("pod %s: its being made by Oarlock is %t", p.Name, made)
		}
	}
}

func TestWorkflowsInFlightMoveInAndOut(t *testing.T) {
	prepare(t, nil)
	f := &flight{Namespace: cluster.Namespace(t), t: t, shapes: map[string]shape{}}
	configure(t, f.Name, "limits", map[string]string{"all": strconv.Itoa(permits)})

	t.Log("Argo leads, and the replicas wait beside it.")
	cluster.Oarlock(t, "release")
	archive := newArchive(t)
	configure(t, local.Namespace, install.ArgoConfigMap, map[string]string{
		"metricsConfig": "{enabled: false}", "nodeEvents": "{enabled: false}", "persistence": archive.settings,
	})
	argo := startArgo(t, "argo-0")
	awaitLeader(t, "argo-0")
	archive.add("argo-before")
	cluster.Oarlock(t, "release", "--undo")
	f.submit()
	for _, name := range f.running {
		f.awaitStep(name, "first")
	}
	f.expectMakers("first", byArgo)
	for _, name := range f.Names() {
		if wf := f.Workflow(name); len(wf.Terms) > 0 {
			t.Fatalf("a replica wrote %s beside Argo", name)
		}
	}
	t.Log(cluster.Oarlock(t, "lint", "--cluster", "--argo-namespace", local.Namespace))

	t.Log("Argo dies. Half the steps end while there is no controller, and the rest under Oarlock.")
	rig.Check(t, argo.Process.Kill())
	half := len(f.running) / 2
	for _, name := range f.running[:half] {
		f.Signal(name, "first", "go")
	}
	awaitLeader(t, "oarlock/"+local.Namespace)
	startArgo(t, "argo-1")
	for _, name := range f.running[half:] {
		f.Await(name, "its take-over", func(wf invariants.Workflow) bool { return len(wf.Terms) > 0 })
		f.Signal(name, "first", "go")
	}
	for _, name := range f.running {
		f.awaitStep(name, "second")
	}
	f.expectMakers("second", byOarlock)
	if wf := archive.add("oarlock"); len(wf.Terms) == 0 || wf.Status.EstimatedDuration == 0 {
		t.Errorf("Oarlock took no estimate from the row that Argo wrote: %+v", wf.Status)
	}

	t.Log("Oarlock is released, and the Argo that waited beside it carries on.")
	release := cluster.Command(t, rig.InRepository("bin/oarlock"), "release")
	release.Stdout, release.Stderr = t.Output(), t.Output()
	before := cluster.Owners(t)
	rig.Check(t, release.Start())
	cluster.AwaitNewTerms(t, before)
	for _, name := range f.running {
		f.Signal(name, "second", "go")
	}
	rig.Check(t, release.Wait())
	f.ExpectHandedBack()
	for _, name := range f.queued {
		f.ExpectRuns(name, rig.Runs{"first": 0})
		f.Signal(name, "first", "go")
		f.Signal(name, "second", "go")
	}
	for _, name := range slices.Concat(f.running, f.queued) {
		f.Expect(name, api.Succeeded)
		f.ExpectRuns(name, rig.Runs{"first": 1, "second": 1, "third": 1})
		f.ExpectRuns(name, f.shapes[name].runs)
		// Argo stops a daemon by `pods/exec`, which the local node lacks.
		f.Signal(name, "server", "go")
	}
	f.expectMakers("third", byArgo)
	f.expectLocksHeld()
	archive.add("argo-after")
	t.Run("Argo Server reads the archive", archive.expectServed)
}
