package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	splitConfigMap = "oarlock-split"
	returnedKey    = "oarlock.dev/returned"
	mutex          = "synchronization: {mutexes: [{name: deploy}]}"
)

// startSplit gives the cluster an Argo with a filter, which is scaled to 0, and a pod of it whose annotation follows the split
// for as long as the flag is set. The installation is made whole again when the test ends.
func startSplit(t *testing.T) (fleet *rig.Fleet, follows *atomic.Bool) {
	fleet, follows = cluster.Fleet(t), &atomic.Bool{}
	follows.Store(true)
	core := cluster.Kube.CoreV1()
	rig.Await(t, "the replicas to have everything", func() bool {
		return !slices.ContainsFunc(cluster.Owners(t), func(o install.Owner) bool { return o.Replica == "" || o.Scope.Split != "" })
	})
	t.Cleanup(func() {
		annotate(t, `"oarlock.dev/release": "", "oarlock.dev/split": null, "oarlock.dev/adopted-namespaces": null, "oarlock.dev/declared-namespaces": null`)
		rig.Check(t, core.ConfigMaps(local.Namespace).Delete(context.Background(), splitConfigMap, metav1.DeleteOptions{}))
	})
	deployArgo(t, local.Namespace, 0)
	pods := core.Pods(local.Namespace)
	_, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "argo"}, Spec: addFilter(t).Spec.Template.Spec}, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, pods.Delete(context.Background(), "argo", metav1.DeleteOptions{})) })
	go func() {
		for sleep.For(t.Context(), 100*time.Millisecond) {
			var state split.State
			record, err := core.ConfigMaps(local.Namespace).Get(t.Context(), splitConfigMap, metav1.GetOptions{})
			// The replicas first have to see the split, or they would take the pod for an Argo that has everything.
			if err == nil && json.Unmarshal([]byte(record.Data["state"]), &state) == nil && state.Generation > 0 && follows.Load() {
				patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, install.AnnotationFilter, state.ForArgo().Digest())
				_, _ = pods.Patch(t.Context(), "argo", types.MergePatchType, patch, metav1.PatchOptions{}) // It is tried again.
			}
		}
	}()
	return fleet, follows
}

func startBlocked(ns *rig.Namespace, name, settings string) {
	ns.Submit(name, settings, rig.Shell("main", rig.Block))
	ns.Await(name, "its step", func(invariants.Workflow) bool { return ns.Alive(name, "main") })
}

func awaitReturned(ns *rig.Namespace, name string) {
	ns.Await(name, "being given to Argo", func(wf invariants.Workflow) bool {
		return wf.Workflow != nil && wf.Annotations[returnedKey] != "" && wf.Labels[api.LabelShard] == ""
	})
}

// expectUntouched checks, once Oarlock has run a later workflow elsewhere, that it has done nothing for these.
func expectUntouched(t *testing.T, adopted, ns *rig.Namespace, names ...string) {
	t.Helper()
	adopted.Expect(adopted.Submit(fmt.Sprint("later-", len(adopted.Names())), "", rig.Shell("main", "")), api.Succeeded)
	for _, name := range names {
		if ns.CatchUp(name); ns.Workflow(name).Status.Phase != "" || len(ns.LatestPods(name)) > 0 {
			t.Errorf("Oarlock has run what is not its own: %s", ns.Describe(name))
		}
	}
}

func expectRefusal(t *testing.T, words string, args ...string) {
	t.Helper()
	output, err := cluster.Command(t, rig.InRepository("bin/oarlock"), args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(string(output), words) {
		t.Errorf("oarlock %s: %v, want exit code 2 and %q:\n%s", args, err, words, output)
	}
}

func TestAReturnFinishesWhatIsBegunAndSharesNoLock(t *testing.T) {
	fleet, _ := startSplit(t)
	ns, kept := cluster.Namespace(t), cluster.Namespace(t)
	startBlocked(ns, "holder", mutex)
	ns.Submit("queued", mutex, rig.Shell("main", ""))
	ns.Await("queued", "its place in the queue", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelShard] != "" })
	ns.Expect(ns.Submit("failed", "", rig.Shell("main", "false")), api.Failed)

	if said := cluster.Oarlock(t, "return", ns.Name); !strings.Contains(said, "Scaling Deployment") {
		t.Errorf("Argo was not started: %s", said)
	}
	copied := ns.Object("copy", "", rig.Shell("main", ""))
	copied.SetLabels(ns.Workflow("holder").Labels)
	copied.SetAnnotations(ns.Workflow("holder").Annotations)
	ns.Create(copied)
	ns.Submit("locked", mutex, rig.Shell("main", ""))
	ns.Submit("plain", "", rig.Shell("main", ""))
	ns.Do("failed", client.Action{Verb: client.Retry})
	for _, name := range []string{"copy", "plain", "failed"} {
		awaitReturned(ns, name)
	}
	awaitSaid(t, "may use lock "+ns.Name+"/Mutex/deploy", "why", "-n", ns.Name, "locked")
	awaitSaid(t, "Waiting: in namespace "+ns.Name+", workflow locked", "shards")
	awaitMetric(t, fleet, "oarlock_move_waiting 1")
	expectUntouched(t, kept, ns, "copy", "plain", "locked")
	if ns.Workflow("locked").Annotations[returnedKey] != "" {
		t.Error("Argo was given a workflow whose lock is held under Oarlock")
	}
	record, err := cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Get(t.Context(), install.ConfigMap, metav1.GetOptions{})
	if rig.Check(t, err); record.Annotations["oarlock.dev/release"] == "" {
		t.Error("a replica of the first version would run Argo's namespace")
	}

	ns.Signal("holder", "main", "go")
	ns.Expect("holder", api.Succeeded)
	ns.Expect("queued", api.Succeeded)
	cluster.Oarlock(t, "return", ns.Name, "--wait")
	ns.ExpectHandedBack()
	ns.ExpectRuns("failed", rig.Runs{"main": 1})

	// The namespace's locks are now Argo's to grant.
	kept.Submit("tied", "synchronization: {mutexes: [{name: deploy, namespace: "+ns.Name+"}]}", rig.Shell("main", ""))
	awaitSaid(t, "Argo's controller grants the locks of namespace "+ns.Name, "why", "-n", kept.Name, "tied")
	kept.ExpectRuns("tied", rig.Runs{"main": 0})
}

func TestAnAdoptionWaitsForProofAndCountsArgosHolders(t *testing.T) {
	_, follows := startSplit(t)
	ns, kept := cluster.Namespace(t), cluster.Namespace(t)
	cluster.Oarlock(t, "return", ns.Name, "--wait")

	// Argo has granted the mutex to a workflow that is suspended.
	ns.Submit("holder", mutex, "{name: main, suspend: {}}")
	status := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "Running"}}, "status": {"phase": "Running", "startedAt": %q,
		"synchronization": {"mutex": {"holding": [{"mutex": "%[3]s/Mutex/deploy", "holder": "%[3]s/holder"}]}}}}`,
		api.LabelPhase, time.Now().UTC().Format(time.RFC3339), ns.Name)
	const waiters = 8
	for i := range waiters {
		// They would all come before the holder, if that had to queue.
		ns.Submit(fmt.Sprint("waiter-", i), "priority: 5, "+mutex, rig.Shell("main", ""))
	}
	_, err := ns.WorkflowAPI.Patch(t.Context(), "holder", types.MergePatchType, status, metav1.PatchOptions{})
	rig.Check(t, err)

	follows.Store(false)
	annotate(t, `"oarlock.dev/declared-namespaces": "*"`)
	awaitSaid(t, "has yet to start with the new list of namespaces (Pod "+local.Namespace+"/argo)", "shards")
	awaitSaid(t, "its namespace is being adopted", "why", "-n", ns.Name, "waiter-0")
	expectUntouched(t, kept, ns, "waiter-0")
	expectRefusal(t, "the chart's value `adopt`", "return", ns.Name)

	follows.Store(true)
	cluster.Oarlock(t, "adopt", ns.Name)
	for i := range waiters {
		awaitSaid(t, "held by "+ns.Name+"/holder", "why", "-n", ns.Name, fmt.Sprint("waiter-", i))
		ns.ExpectRuns(fmt.Sprint("waiter-", i), rig.Runs{"main": 0})
	}
	ns.Do("holder", client.Action{Verb: client.Terminate})
	for i := range waiters {
		ns.Expect(fmt.Sprint("waiter-", i), api.Succeeded)
	}
}

func TestAMoveThatWouldDivideALockIsRefused(t *testing.T) {
	startSplit(t)
	user, home := cluster.Namespace(t), cluster.Namespace(t)
	template := user.Object("train", "synchronization: {mutexes: [{name: gpu, namespace: "+home.Name+"}]}", rig.Shell("main", ""))
	template.SetKind(api.KindWorkflowTemplate)
	templates := cluster.Dynamic.Resource(client.Resource("workflowtemplates")).Namespace(user.Name)
	_, err := templates.Create(t.Context(), template, metav1.CreateOptions{})
	rig.Check(t, err)

	expectRefusal(t, "lock "+home.Name+"/Mutex/gpu", "return", user.Name)
	cluster.Oarlock(t, "return", user.Name, home.Name, "--wait")
	expectRefusal(t, "lock "+home.Name+"/Mutex/gpu", "adopt", home.Name)
	expectRefusal(t, `there is no namespace "absent"`, "adopt", "absent")
	// A refused request does not stay, to begin once the lock is gone.
	rig.Await(t, "the refusal to be withdrawn", func() bool { return !strings.Contains(cluster.Oarlock(t, "shards"), "Waiting") })
	cluster.Oarlock(t, "adopt", home.Name, user.Name)
}

func TestOarlockLeavesArgosCronWorkflowsAndFinishedWorkflowsAlone(t *testing.T) {
	startSplit(t)
	ours, theirs := cluster.Namespace(t), cluster.Namespace(t)
	cluster.Oarlock(t, "return", theirs.Name, "--wait")
	rig.Await(t, "the replicas to follow", func() bool {
		return !slices.ContainsFunc(cluster.Owners(t), func(o install.Owner) bool { return o.Scope.Generation < 2 })
	})
	for _, ns := range []*rig.Namespace{theirs, ours} {
		expired := ns.Object("expired", "ttlStrategy: {secondsAfterCompletion: 0}", rig.Shell("main", ""))
		expired.SetLabels(map[string]string{api.LabelCompleted: "true", api.LabelPhase: "Succeeded"})
		expired.Object["status"] = map[string]any{"phase": "Succeeded", "finishedAt": "2020-01-01T00:00:00Z"}
		ns.Create(expired)
		_, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(ns.Name).Create(t.Context(),
			&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": api.APIVersion, "kind": api.KindCronWorkflow, "metadata": map[string]any{"name": "cron"},
				"spec": map[string]any{"schedules": []any{"0 0 1 1 *"}, "suspend": true, "workflowSpec": expired.Object["spec"]},
			}}, metav1.CreateOptions{})
		rig.Check(t, err)
	}
	touched := func(ns *rig.Namespace) (deleted, scheduled bool) {
		_, missing := ns.WorkflowAPI.Get(t.Context(), "expired", metav1.GetOptions{})
		cron, err := cluster.Dynamic.Resource(client.Resource("cronworkflows")).Namespace(ns.Name).Get(t.Context(), "cron", metav1.GetOptions{})
		rig.Check(t, err)
		return missing != nil, cron.GetAnnotations()[api.AnnotationDecided] != ""
	}
	rig.Await(t, "the clean-up and the schedule", func() bool { deleted, scheduled := touched(ours); return deleted && scheduled })
	expectUntouched(t, ours, theirs)
	if deleted, scheduled := touched(theirs); deleted || scheduled {
		t.Errorf("in Argo's namespace, deleted is %t and scheduled is %t", deleted, scheduled)
	}
}

func TestALostSplitLeavesRunningPodsToArgo(t *testing.T) {
	startSplit(t)
	ns := cluster.Namespace(t)
	cluster.Oarlock(t, "return", "default", "--wait")
	startBlocked(ns, "running", "")
	annotate(t, `"oarlock.dev/adopted-namespaces": ""`)
	rig.Check(t, cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Delete(t.Context(), splitConfigMap, metav1.DeleteOptions{}))
	rig.Await(t, "the replicas to work in a new split", func() bool {
		return !slices.ContainsFunc(cluster.Owners(t), func(o install.Owner) bool { return o.Replica == "" || o.Scope.Generation > 0 })
	})
	// By the end of another move, the pod's shard has looked at it.
	cluster.Oarlock(t, "adopt", "default")
	if p := ns.LatestPods("running")[0]; p.Labels[api.LabelCompleted] != "false" || len(p.Finalizers) == 0 {
		t.Errorf("Argo would not see the pod, which has the labels %v and the finalizers %v", p.Labels, p.Finalizers)
	}
	cluster.Oarlock(t, "adopt", ns.Name)
	ns.Signal("running", "main", "go")
	ns.Expect("running", api.Succeeded)
	ns.ExpectRuns("running", rig.Runs{"main": 1})
}

func TestAReleaseOfASplitPausesNothingAndNeedsNoReplica(t *testing.T) {
	fleet, _ := startSplit(t)
	ns := cluster.Namespace(t)
	cluster.Oarlock(t, "adopt", "--all")
	ns.Submit("begun", "", "{name: main, steps: [[{name: one, template: one}], [{name: two, template: two}]]}",
		rig.Shell("one", rig.Block), rig.Shell("two", rig.Block))
	ns.Submit("idle", "", "{name: main, suspend: {}}")
	ns.Await("begun", "its first step", func(invariants.Workflow) bool { return ns.Alive("begun", "one") })
	ns.Await("idle", "an owner", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelShard] != "" })

	release := cluster.Command(t, rig.InRepository("bin/oarlock"), "release")
	release.Stdout, release.Stderr = t.Output(), t.Output()
	rig.Check(t, release.Start())
	awaitSaid(t, "Oarlock is finishing 2 workflows", "shards")
	ns.Signal("begun", "one", "go")
	ns.Await("begun", "its second step", func(invariants.Workflow) bool { return ns.Alive("begun", "two") })

	for _, r := range fleet.Running() {
		r.Kill()
	}
	awaitReturned(ns, ns.Submit("new", "", rig.Shell("main", "")))
	ns.Signal("begun", "two", "go")
	rig.Check(t, release.Wait())
	ns.ExpectHandedBack()
	awaitSaid(t, "Argo: all namespaces", "shards")
}
