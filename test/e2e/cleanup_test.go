package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// expectKept waits until, of a workflow's two pods, those of just these templates remain, all released, and checks that they stay.
func expectKept(t *testing.T, ns *rig.Namespace, name, want string) {
	t.Helper()
	kept := func(invariants.Workflow) bool {
		var templates []string
		for _, p := range remaining(ns, name) {
			templates = append(templates, strings.Split(p.Name, "-")[1])
			if p.Labels[api.LabelCompleted] != "true" {
				return false
			}
		}
		slices.Sort(templates)
		return len(ns.Pods(name)) >= 2 && strings.Join(templates, " ") == want
	}
	ns.Await(name, fmt.Sprintf("the pods to be %q", want), kept)
	time.Sleep(time.Second / 2) // Time enough to go wrong.
	if !kept(ns.Workflow(name)) {
		t.Errorf("want the pods %q kept in %s", want, ns.Describe(name))
	}
}

func TestPodGC(t *testing.T) {
	t.Parallel()
	const all = "bad good"
	for name, gc := range map[string]struct{ setting, whileRunning, onSuccess, onFailure string }{
		"none":                 {"", all, all, all},
		"OnPodCompletion":      {"strategy: OnPodCompletion", "", "", ""},
		"OnPodSuccess":         {"strategy: OnPodSuccess", "bad", "bad", "bad"},
		"OnWorkflowCompletion": {"strategy: OnWorkflowCompletion", all, "", ""},
		"OnWorkflowSuccess":    {"strategy: OnWorkflowSuccess", all, "", all},
		"with a selector":      {"strategy: OnPodCompletion, labelSelector: {matchLabels: {collect: me}}", "good", "good", "good"},
	} {
		t.Run(name, func(t *testing.T) {
			ns := sideBySide(t)
			endings := []struct {
				name, kept string
				phase      api.Phase
			}{{"succeeds", gc.onSuccess, api.Succeeded}, {"fails", gc.onFailure, api.Failed}}
			for _, ending := range endings {
				ns.Submit(ending.name, "podGC: {deleteDelayDuration: 0s, "+gc.setting+"}", steps("good", "bad, "+carryOn, "ask"),
					rig.Shell("good", ""), rig.Shell("bad", "exit 1", "metadata: {labels: {collect: me}}"), "{name: ask, suspend: {}}")
			}
			for _, ending := range endings {
				awaitPhase(ns, ending.name, "ask", api.Running)
				expectKept(t, ns, ending.name, gc.whileRunning)
				end(ns, ending.name, ending.phase)
				expectKept(t, ns, ending.name, ending.kept)
			}
		})
	}
}

func TestPodGCWaitsForItsDelay(t *testing.T) {
	const delay = 3 * time.Second
	ns := sideBySide(t)
	name := ns.Submit("delayed", fmt.Sprintf("podGC: {strategy: OnPodCompletion, deleteDelayDuration: %s}", delay), rig.Shell("main", ""))
	p := ns.AwaitPod(name, "the pod's deletion", func(p invariants.Pod) bool { return !p.Deleted.IsZero() })
	// The API server's time of creation does not depend on how late the watch is.
	if age := p.Deleted.Sub(p.CreationTimestamp.Time); age < delay {
		t.Errorf("the pod lived only %s", age)
	}
}

const claimTemplate = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]"

func TestPVCsAndThePDB(t *testing.T) {
	ns := sideBySide(t)
	exists := func(_ any, err error) bool {
		if !apierrors.IsNotFound(err) {
			rig.Check(t, err)
		}
		return err == nil
	}
	for name, run := range map[string]struct {
		strategy  string
		phase     api.Phase
		claimKept bool
	}{
		"succeeds":         {"", api.Succeeded, false},
		"fails":            {"", api.Failed, true},
		"fails-collecting": {"volumeClaimGC: {strategy: OnWorkflowCompletion}", api.Failed, false},
	} {
		hasClaim := func() bool {
			return exists(cluster.Kube.CoreV1().PersistentVolumeClaims(ns.Name).Get(t.Context(), name+"-data", metav1.GetOptions{}))
		}
		hasBudget := func() bool {
			return exists(cluster.Kube.PolicyV1().PodDisruptionBudgets(ns.Name).Get(t.Context(), name, metav1.GetOptions{}))
		}
		ns.Submit(name, claimTemplate+", podDisruptionBudget: {minAvailable: 9999}, "+run.strategy, steps("ask"), "{name: ask, suspend: {}}")
		if wf := awaitPhase(ns, name, "ask", api.Running); !hasClaim() || !hasBudget() || len(wf.Status.PersistentVolumeClaims) != 1 {
			t.Errorf("%s runs with claim %t, budget %t, and %v in its status", name, hasClaim(), hasBudget(), wf.Status.PersistentVolumeClaims)
		}
		end(ns, name, run.phase)
		rig.Await(t, fmt.Sprintf("%s to have no budget, and claim %t", name, run.claimKept), func() bool { return !hasBudget() && hasClaim() == run.claimKept })
	}
}

func TestStepsShareAPVC(t *testing.T) {
	if !cluster.Embedded() {
		t.Skip("this needs a cluster that provisions volumes")
	}
	ns := sideBySide(t)
	mounting := func(name, script string) string {
		return fmt.Sprintf("{name: %s, container: {image: busybox, command: [sh, -c, %q], volumeMounts: [{name: data, mountPath: /data}]}}", name, script)
	}
	ns.Expect(ns.Submit("shares", claimTemplate, steps("write", "read"), mounting("write", "echo kept >/data/file"), mounting("read", "grep kept /data/file")), api.Succeeded)
}

// end has a workflow that waits at the suspend step "ask" end in a phase.
func end(ns *rig.Namespace, name string, phase api.Phase) {
	action := client.Action{Verb: client.Resume}
	if phase == api.Failed {
		action = client.Action{Verb: client.Stop, Selector: "displayName=ask"}
	}
	ns.Do(name, action)
	ns.Expect(name, phase)
}
