//go:build linux

package nodes

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/nodes/internal/multinode"
)

const (
	// waitTimeout allows for all of the control plane's timers, one after another, on a busy machine.
	waitTimeout = 3 * time.Minute
	pollEvery   = 250 * time.Millisecond
)

// A trial is a cluster with Oarlock installed, and what has been done to it.
type trial struct {
	*testing.T
	installation
	ns     *rig.Namespace
	record record
	// silenced and drained hold the names of the nodes that those faults have hit.
	silenced, drained map[string]bool
}

func newTrial(t *testing.T) *trial {
	began := time.Now()
	c, err := multinode.Start(3)
	rig.Check(t, err)
	tr := &trial{T: t, installation: installOn(t, c), silenced: map[string]bool{}, drained: map[string]bool{}}
	tr.ns, tr.record = tr.admin.Namespace(t), record{t, t.TempDir()}
	limits := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "limits"}, Data: map[string]string{semaphore: fmt.Sprint(semaphoreLimit)}}
	_, err = tr.admin.Kube.CoreV1().ConfigMaps(tr.ns.Name).Create(t.Context(), limits, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Logf("The cluster and Oarlock were up in %s", since(began))
	return tr
}

func since(moment time.Time) time.Duration { return time.Since(moment).Round(100 * time.Millisecond) }

// await ends the test unless a check comes to pass. The check says what is still amiss.
func await(t *testing.T, check func() error) {
	t.Helper()
	for end := time.Now().Add(waitTimeout); ; time.Sleep(pollEvery) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(end) {
			t.Fatalf("after %s: %v", waitTimeout, err)
		}
	}
}

// until returns a workflow once a condition holds of it.
func (tr *trial) until(name, what string, holds func(invariants.Workflow) bool) (wf invariants.Workflow) {
	tr.Helper()
	await(tr.T, func() error {
		if wf = tr.ns.Workflow(name); !holds(wf) {
			return fmt.Errorf("still waiting for %s of %s", what, tr.ns.Describe(name))
		}
		return nil
	})
	return wf
}

func (tr *trial) awaitEnd(name string) invariants.Workflow {
	tr.Helper()
	return tr.until(name, "the end", func(wf invariants.Workflow) bool { return wf.Status.Phase.Finished() })
}

// expect fails the test unless the workflows end in a phase.
func (tr *trial) expect(phase api.Phase, names ...string) {
	tr.Helper()
	for _, name := range names {
		if tr.awaitEnd(name).Status.Phase != phase {
			tr.Errorf("want %s, got %s", phase, tr.ns.Describe(name))
		}
	}
}

// submit creates a workflow whose templates are steps. Settings are more of the spec, in YAML.
func (tr *trial) submit(name, settings string, templates ...string) string {
	tr.Helper()
	return tr.ns.Submit(name, tr.record.settings()+settings, templates...)
}
