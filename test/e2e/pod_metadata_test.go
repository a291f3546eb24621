package e2e

import (
	"fmt"
	"strings"
	"testing"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// Log shippers copy a pod's metadata into every line.
func TestNoScriptOrValueIsInPodMetadata(t *testing.T) {
	ns := withStore(t)
	script := func(name, command, source, fields string) string {
		return fmt.Sprintf("{name: %s, script: {image: busybox, command: [%s], source: %q}, %s}", name, command, source, fields)
	}
	// It fails unless both dollars have come through, and nothing of its delivery is left.
	const check = `: {{workflow.parameters.p}}; [ "$(printf %s '$$(A)' | wc -c)" = 5 ] && ! env | grep -q '^OARLOCK_[ST]' && touch /argo/staging/beside`
	name := ns.Submit("quiet", "arguments: {parameters: [{name: p, value: private}]}", together("plain shebang unknown fixed wrapped"),
		script("plain", "sh", check, ""),
		script("shebang", "sh, -c", "#!/bin/sh\n"+check, ""),
		script("unknown", "env, sh", check, ""),
		script("fixed", "sh", check, "outputs: {parameters: [{name: out, value: '{{workflow.parameters.p}}'}]}"),
		script("wrapped", "sh", check+" && touch /tmp/private", `outputs: {parameters: [{name: out, valueFrom: {path: /none, default: '{{workflow.parameters.p}}'}}],
			artifacts: [{name: a, path: '/tmp/{{workflow.parameters.p}}'}]}`))
	wf := ns.Expect(name, api.Succeeded)
	for _, step := range []string{"plain", "shebang", "unknown", "fixed", "wrapped"} {
		if wf.Node(step).Phase != api.Succeeded {
			t.Fatal(ns.Describe(name))
		}
	}
	for _, got := range []string{output(wf.Node("fixed")), output(wf.Node("wrapped")), artifact(wf.Node("wrapped"), "a").Path} {
		expectText(t, "an output", got, "private")
	}
	for _, p := range ns.LatestPods(name) {
		if metadata := asJSON(t, p.ObjectMeta); strings.Contains(metadata, "private") {
			t.Errorf("pod %s has the metadata %s", p.Name, metadata)
		}
		if strings.Contains(p.Name, "plain") && len(p.Spec.Containers)+len(p.Spec.InitContainers) != 1 {
			t.Errorf("pod %s has a helper", p.Name)
		}
	}
	made, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).List(t.Context(), metav1.ListOptions{LabelSelector: api.LabelWorkflow})
	rig.Check(t, err)
	if len(made.Items) > 0 {
		t.Errorf("%d ConfigMaps were made", len(made.Items))
	}
}

func TestAPodWhoseAnnotationsAreFullRunsAndStops(t *testing.T) {
	ns := withStore(t)
	ns.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Old != nil {
			return rig.Verdict{}
		}
		room := apivalidation.TotalAnnotationSizeLimitB - len("x")
		for key, value := range a.Pod.Annotations {
			room -= len(key) + len(value)
		}
		return rig.Verdict{Patch: fmt.Sprintf(`[{"op": "add", "path": "/metadata/annotations/x", "value": %q}]`, strings.Repeat("x", room))}
	})
	// Its wait container ends only once it is told of the exit.
	ns.Submit("told", "archiveLogs: true", `{name: main, container: {image: busybox, command: [echo, "\0"]}}`)
	name := ns.Submit("full", "", rig.Shell("main", rig.Sleep))
	awaitPhase(ns, name, name, api.Running)
	ns.Do(name, client.Action{Verb: client.Terminate})
	if p := ns.AwaitPod(name, "the pod's end", func(p invariants.Pod) bool { return !p.Exited.IsZero() || !p.Deleted.IsZero() }); p.DeletionTimestamp != nil {
		t.Error("the pod was deleted, with its log")
	}
	ns.Expect("told", api.Failed)
}
