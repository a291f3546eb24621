package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestAReleasePassesWhatCannotBeWritten(t *testing.T) {
	cluster.Fleet(t)
	afterwards(t, "release", "--undo")
	made, err := cluster.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "doomed-"}}, metav1.CreateOptions{})
	rig.Check(t, err)
	doomed, guarded := cluster.Existing(t, made.Name), cluster.Namespace(t)
	doomed.Submit("reporting", "", rig.Shell("main", "echo 42 >/tmp/out; "+rig.Block, givesOut))
	for _, name := range []string{"refused", "other"} {
		awaitAlive(guarded, guarded.Submit(name, "", rig.Shell("main", rig.Block)), "main")
	}
	awaitAlive(doomed, "reporting", "main")
	guarded.Webhook(func(a rig.Admission) rig.Verdict {
		if a.Workflow == "refused" && a.Pod.Labels[api.LabelShard] == "" && a.Pod.Labels[api.LabelCompleted] != "true" {
			return rig.Verdict{Refusal: "this label must stay"}
		}
		return rig.Verdict{}
	})

	// The replicas must not record the result, as they could not if they were in that namespace.
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	rig.Check(t, err)
	client, err := kubeclient.New(config, nil)
	rig.Check(t, err)
	change := func(edit func(*install.DesiredState)) install.DesiredState {
		now, err := install.ChangeDesiredState(t.Context(), client, install.DefaultNamespace, func(o *install.DesiredState) error { edit(o); return nil })
		rig.Check(t, err)
		return now
	}
	change(func(o *install.DesiredState) { o.Release = install.Stopped })
	rig.Await(t, "the replicas' stop", func() bool {
		return !slices.ContainsFunc(cluster.Owners(t), func(o install.Owner) bool { return o.Replica != "" })
	})
	rig.Check(t, cluster.Kube.CoreV1().Namespaces().Delete(t.Context(), doomed.Name, metav1.DeleteOptions{}))
	doomed.AwaitPod("reporting", "the step's end", func(p invariants.Pod) bool { return !p.Exited.IsZero() })

	out, err := cluster.Command(t, rig.InRepository("bin/oarlock"), "release", "--grace-period", "0s").CombinedOutput()
	expectText(t, "the output", string(out), "workflow "+guarded.Name+"/refused: pod refused: ")
	expectText(t, "the output", string(out), "this label must stay")
	if stage := change(func(*install.DesiredState) {}).Release; err == nil || stage != install.Released || strings.Contains(string(out), "reporting") {
		t.Errorf("the release reached %q, and gave %v:\n%s", stage, err, out)
	}
	doomed.AwaitPod("reporting", "the pod's removal", func(p invariants.Pod) bool { return !p.Deleted.IsZero() })
	guarded.AwaitPod("other", "the pod's release", func(p invariants.Pod) bool { return len(p.Finalizers) == 0 })

	cluster.Oarlock(t, "release", "--undo")
	for _, name := range []string{"refused", "other"} {
		guarded.Signal(name, "main", "go")
		guarded.Expect(name, api.Succeeded)
	}
}
