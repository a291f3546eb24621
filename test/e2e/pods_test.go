package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// patchNewPods has a webhook apply a JSON patch to each pod as it is created.
func patchNewPods(ns *rig.Namespace, patch string) {
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old != nil {
			return rig.Verdict{}
		}
		return rig.Verdict{Patch: patch}
	})
}

func TestAWebhookThatDropsAMark(t *testing.T) {
	t.Parallel()
	for mark, path := range map[string]string{
		"gate":      "/spec/schedulingGates",
		"finalizer": "/metadata/finalizers",
		"label":     "/metadata/labels/" + strings.ReplaceAll(api.LabelShard, "/", "~1"),
	} {
		t.Run(mark, func(t *testing.T) {
			ns := sideBySide(t)
			patchNewPods(ns, fmt.Sprintf(`[{"op": "remove", "path": %q}]`, path))
			name := ns.Submit("tampered", "", rig.Shell("main", rig.Sleep))
			expectText(t, "the message", ns.Expect(name, api.Error).Node(name).Message, mark)
			ns.AwaitPod(name, "the pod's end", func(p invariants.Pod) bool { return !p.Exited.IsZero() || !p.Deleted.IsZero() })
			awaitDead(ns, name, "main")
			if len(ns.Pods(name)) != 1 {
				t.Errorf("the pod was replaced: %s", ns.Describe(name))
			}
		})
	}
}

func TestSidecarsEndWithMain(t *testing.T) {
	t.Parallel()
	const sidecar = `{"name": "mesh", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", "trap 'exit 143' TERM; while :; do sleep 0.2; done"]}`
	run := func(t *testing.T, ns *rig.Namespace, fields string) {
		name := ns.Submit("meshed", "", steps("plain", "wrapped"), rig.Shell("plain", "", fields), rig.Shell("wrapped", "echo made >/tmp/out", givesOut+", "+fields))
		expectText(t, "the output", output(ns.Expect(name, api.Succeeded).Node("wrapped")), "made")
		// That the pods end too is checked after every test.
		for _, p := range ns.LatestPods(name) {
			if len(p.Spec.Containers)+len(p.Spec.InitContainers) < 2 {
				t.Errorf("pod %s had no sidecar", p.Name)
			}
		}
	}
	t.Run("declared", func(t *testing.T) { run(t, sideBySide(t), "sidecars: ["+sidecar+"]") })
	t.Run("injected", func(t *testing.T) {
		ns := sideBySide(t)
		patchNewPods(ns, `[{"op": "add", "path": "/spec/containers/0", "value": `+sidecar+`}]`)
		run(t, ns, "podSpecPatch: 'terminationGracePeriodSeconds: 2'")
	})
}

func TestValuesTooLargeForATerminationMessageOrAnArgument(t *testing.T) {
	ns := sideBySide(t)
	var lines []string
	for i := range 25000 { // About 135 KiB.
		lines = append(lines, fmt.Sprint(i+1))
	}
	want := strings.Join(lines, "\n")
	name := ns.Submit("large", "", steps("make", "count, "+passes("{{@.make.outputs.result}}")),
		rig.Shell("make", "seq 25000 | tee /tmp/out", givesOut),
		`{name: count, `+takesIn+`, `+givesOut+`, script: {image: busybox, command: [sh], source: "wc -l >/tmp/out <<END\n{{inputs.parameters.in}}\nEND"}}`)
	wf := ns.Expect(name, api.Succeeded)
	if file, result := output(wf.Node("make")), input(wf.Node("count")); file != want || result != want {
		t.Errorf("the file has %d bytes and the result %d, want %d", len(file), len(result), len(want))
	}
	expectText(t, "the count of lines", output(wf.Node("count")), "25000")
	rig.Await(t, "the task results' deletion", func() bool {
		results, err := cluster.Dynamic.Resource(client.Resource("workflowtaskresults")).Namespace(ns.Name).List(t.Context(), metav1.ListOptions{})
		return err == nil && len(results.Items) == 0
	})
}

// As with nodeName itself, which a gated pod may not have.
func TestAStepThatNamesItsNodeRunsOnACordonedOne(t *testing.T) {
	cluster.Fleet(t)
	ns, nodes := cluster.Namespace(t), cluster.Kube.CoreV1().Nodes()
	list, err := nodes.List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	node := list.Items[0].Name
	cordon := func(on bool) {
		_, err := nodes.Patch(context.Background(), node, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, on), metav1.PatchOptions{})
		rig.Check(t, err)
	}
	cordon(true)
	defer cordon(false)
	ns.Expect(ns.Submit("maintenance", "podSpecPatch: 'nodeName: "+node+"'", rig.Shell("main", "")), api.Succeeded)
}
