package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// explained returns what `oarlock why` says of one workflow.
func explained(t *testing.T, ns *rig.Namespace, name string, args ...string) controller.Explanation {
	t.Helper()
	var all []controller.Explanation
	rig.Check(t, json.Unmarshal([]byte(cluster.Oarlock(t, append([]string{"why", ns.Name + "/" + name, "-o", "json"}, args...)...)), &all))
	return all[0]
}

// forgetPods leaves a finished workflow as it would be found the next day.
func forgetPods(t *testing.T, ns *rig.Namespace, name string) {
	awaitNoPods(ns, name)
	rig.Check(t, cluster.Kube.CoreV1().Events(ns.Name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

const collectsPods = "podGC: {strategy: OnPodCompletion}"

// The owner is killed in each of the two waits, so three replicas each see a part of the run.
func TestWaitsAreTimedThoughAReplicaDies(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	submit := func(name string) string {
		return ns.Submit(name, collectsPods, steps("load"), "{name: load, "+takesMutex+", volumes: [{name: v, secret: {secretName: key}}], "+
			"container: {image: busybox, command: [sleep, '1'], volumeMounts: [{name: v, mountPath: /v}]}}")
	}
	killOwner := func() {
		wf, owners := ns.Workflow("slow"), cluster.Owners(t)
		fleet.Running()[slices.IndexFunc(fleet.Running(), func(r *rig.Replica) bool { return r.Name() == writer(wf) })].Kill()
		rig.Await(t, "a new owner", func() bool {
			return slices.ContainsFunc(cluster.Owners(t), func(o install.Owner) bool {
				return fmt.Sprint(o.Shard) == wf.Labels[api.LabelShard] && o.Epoch > owners[o.Shard].Epoch
			}) && fleet.Balanced()
		})
	}
	awaitAlive(ns, ns.Submit("holder", takesMutex, rig.Shell("main", rig.Block)), "main")

	queued := time.Now()
	awaitQueued(ns, submit("slow"))
	killOwner()
	ns.Signal("holder", "main", "go")
	granted := ns.AwaitPod("slow", "its pod", ungated).Ungated
	rig.Await(t, "the kubelet's warning", func() bool {
		waits := explained(t, ns, "slow").Waits
		return len(waits) == 1 && waits[0].Warning != nil && waits[0].Warning.Reason == "FailedMount"
	})
	killOwner()
	_, err := cluster.Kube.CoreV1().Secrets(ns.Name).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}, metav1.CreateOptions{})
	rig.Check(t, err)
	// A kubelet sees the Secret only when it next tries the mount.
	mounted := ns.AwaitPod("slow", "its start", func(p invariants.Pod) bool { return !p.Started.IsZero() }).Started
	ns.Expect("slow", api.Succeeded)
	ns.Expect(submit("quick"), api.Succeeded)
	forgetPods(t, ns, "slow")

	type stage struct {
		Stage, Cause string
		Seconds      float64
	}
	var timeline struct{ CriticalPath []stage }
	rig.Check(t, json.Unmarshal([]byte(cluster.Oarlock(t, "timeline", ns.Name+"/slow", "-o", "json")), &timeline))
	diff := cluster.Oarlock(t, "diff", "-n", ns.Name, "quick", "slow")
	for _, want := range []stage{
		{"lock", "Mutex/m lock, held by " + ns.Name + "/holder", granted.Sub(queued).Seconds()},
		{"starting", `secret "key" not found`, mounted.Sub(granted).Seconds()},
	} {
		i := slices.IndexFunc(timeline.CriticalPath, func(s stage) bool { return s.Stage == want.Stage && strings.Contains(s.Cause, want.Cause) })
		if i < 0 {
			t.Fatalf("no stage is like %+v in %+v", want, timeline.CriticalPath)
		}
		got := timeline.CriticalPath[i]
		t.Logf("%s: %.2f s, and the truth is %.2f s", got.Stage, got.Seconds, want.Seconds)
		expectWithin(t, "the error of the time in "+want.Stage, []invariants.Wait{{
			Workflow: "slow", For: want.Stage, From: queued, To: queued.Add(time.Duration((got.Seconds - want.Seconds) * float64(time.Second)).Abs()),
		}}, time.Second)
		expectText(t, "the diff", strings.Join(strings.Fields(diff), " "), want.Cause)
	}
}

func TestWhyTellsOfAFailureAfterItsPodsAreGone(t *testing.T) {
	ns := sideBySide(t)
	name := ns.Submit("nightly", collectsPods, dag("extract", "load", "report"), rig.Shell("extract", ""), rig.Shell("report", ""),
		rig.Shell("load", `seq 30; printf 'try %s: \033]0;x\007<b>no table</b>\n' $(wc -l <$MARK); [ -e $MARK.mended ] || kill -SEGV $$$$`,
			"retryStrategy: {limit: 1}"))
	ns.Expect(name, api.Failed)
	forgetPods(t, ns, name)

	text := cluster.Oarlock(t, "why", "-n", ns.Name, "@latest")
	for _, part := range []string{
		"  load(1) failed: ", "code 139, which stands for SIGSEGV", "tries 2; No more retries left", "gone with its pod", "| 30\n",
		`| try 2: \x1b]0;x\a<b>no table</b>`, "A retry would run again: load\n", "then  report\n", "keep  1 that", "argo retry -n " + ns.Name + " nightly",
	} {
		if !strings.Contains(text, part) || strings.Count(text, " failed: ") != 1 {
			t.Fatalf("%q is not in, or an echo is:\n%s", part, text)
		}
	}

	// The retry does as was said, and leaves nothing of the failure.
	ns.Signal(name, "load", "mended")
	ns.Do(name, client.Action{Verb: client.Retry})
	wf := ns.Expect(name, api.Succeeded)
	ns.ExpectRuns(name, rig.Runs{"extract": 1, "load": 3, "report": 1})
	if lines := wf.Annotations[api.AnnotationLastLines]; lines != "" {
		t.Errorf("it still has the lines %s", lines)
	}
}

func TestWhyNeedsOnlyTheRightToReadTheWorkflow(t *testing.T) {
	ns := sideBySide(t)
	asReader := "--kubeconfig=" + kubeconfigOf(t, ns, rbacv1.PolicyRule{APIGroups: []string{api.Group}, Resources: []string{"workflows"}, Verbs: []string{"get"}})
	name := ns.Submit("w", "", rig.Shell("main", "echo last words; "+rig.Block+"; exit 3"))
	ns.Await(name, "its pod to run", func(wf invariants.Workflow) bool {
		return wf.Status.Nodes[name] != nil && wf.Status.Nodes[name].Phase == api.Running
	})
	expectText(t, "why", cluster.Oarlock(t, "why", name, asReader), "its pod is running")
	ns.Signal(name, "main", "go")
	ns.Expect(name, api.Failed)
	expectText(t, "why", cluster.Oarlock(t, "why", name, asReader), "| last words")
}

func TestLastLinesCanBeTurnedOff(t *testing.T) {
	cluster.Fleet(t)
	ns := cluster.Namespace(t)
	cluster.RestartReplicas(t, "--no-last-lines")
	t.Cleanup(func() { cluster.RestartReplicas(t) })
	wf := ns.Expect(ns.Submit("w", "", rig.Shell("main", "echo $((6 * 7))nd; exit 3")), api.Failed)
	if stored, _ := json.Marshal(wf.Workflow); strings.Contains(string(stored), "42nd") || wf.Annotations[api.AnnotationTimeline] == "" {
		t.Errorf("the workflow is %s", stored)
	}
	// One who may read the pod's log is still shown it.
	if f := explained(t, ns, "w").Failures; len(f) != 1 || !slices.Equal(f[0].LastLines, []string{"42nd"}) || f[0].Log.Container != "main" {
		t.Errorf("got %+v", f)
	}
}

func TestWhySelectsByLabelAndByBeingStuck(t *testing.T) {
	ns := sideBySide(t)
	submit := func(name, team, template string) {
		object := ns.Object(name, "", template)
		object.SetLabels(map[string]string{"team": team})
		ns.Create(object)
	}
	submit("busy", "a", rig.Shell("main", rig.Block))
	submit("paused", "a", "{name: main, suspend: {}}")
	submit("done", "b", instant)
	submit("gated", "b", rig.Shell("main", "", "podSpecPatch: '{schedulingGates: [{name: example.com/review}]}'"))
	awaitAlive(ns, "busy", "main")
	ns.Expect("done", api.Succeeded)
	names := func(args ...string) (names []string) {
		var all []controller.Explanation
		rig.Check(t, json.Unmarshal([]byte(cluster.Oarlock(t, append([]string{"why", "-n", ns.Name, "-o", "json"}, args...)...)), &all))
		for _, e := range all {
			names = append(names, e.Name)
		}
		return slices.Sorted(slices.Values(names))
	}
	rig.Await(t, "only the gated one to be stuck", func() bool { return slices.Equal(names("--stuck=1s"), []string{"gated"}) })
	for args, want := range map[string]string{
		"--stuck=1h": "[]", "--stuck=1s -l team=a": "[]", "-l team=b": "[done gated]", "": "[busy gated paused]",
	} {
		if got := fmt.Sprint(names(strings.Fields(args)...)); got != want {
			t.Errorf("why %s gives %s, want %s", args, got, want)
		}
	}
	stray := ns.Object("stray", "", instant)
	stray.SetLabels(map[string]string{api.LabelInstanceID: "blue"})
	expectText(t, "why", cluster.Oarlock(t, "why", "-n", ns.Name, ns.Create(stray)),
		"outside this installation\n  the workflow: no controller has taken it up: it has the instance ID \"blue\"")
	ns.Do("stray", client.Action{Verb: client.Delete})
	for _, name := range []string{"busy", "paused", "gated"} {
		ns.Do(name, client.Action{Verb: client.Terminate})
		ns.AwaitEnd(name)
	}
	expectText(t, "why", cluster.Oarlock(t, "why", "-n", ns.Name, "gated"), "it never ran: scheduling for ")
}
