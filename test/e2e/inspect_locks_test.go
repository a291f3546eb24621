package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

// inspect runs a command of oarlock that must succeed, and returns all that it prints.
func inspect(t *testing.T, kubeconfig string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), rig.InRepository("bin/oarlock"), append(args, "--kubeconfig", kubeconfig)...).CombinedOutput()
	if err != nil {
		t.Fatalf("oarlock %s: %v\n%s", args, err, output)
	}
	return string(output)
}

// readerOf returns the kubeconfig of a user who may only read one namespace's workflows and pods.
func readerOf(t *testing.T, ns *rig.Namespace) string {
	meta, rbac := metav1.ObjectMeta{Name: "reader"}, cluster.Kube.RbacV1()
	_, err := rbac.Roles(ns.Name).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{api.Group, ""}, Resources: []string{"workflows", "pods"}, Verbs: []string{"get", "list"}},
	}}, metav1.CreateOptions{})
	rig.Check(t, err)
	_, err = rbac.RoleBindings(ns.Name).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig())
	rig.Check(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace, config.AuthInfos[current.AuthInfo].Impersonate = ns.Name, "reader"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	rig.Check(t, clientcmd.WriteToFile(*config, path))
	return path
}

func TestLocksAndWhyNameHoldersAndPlaces(t *testing.T) {
	ns, other := sideBySide(t), cluster.Namespace(t)
	admin, reader, lock := cluster.Kubeconfig(), readerOf(t, ns), ns.Name+"/ConfigMap/limits/s"
	setLimit(t, ns, 1)
	expectText(t, "the list", inspect(t, admin, "locks", "-n", ns.Name), "No lock is held")

	awaitAlive(other, other.Submit("holder", "", steps("work"), rig.Shell("work", `trap '' TERM; `+rig.Block,
		"synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: s}, namespace: "+ns.Name+"}]}")), "work")
	waiters := []string{
		ns.Submit("a", takesSemaphore, instant),
		ns.Submit("b", "priority: 5", steps("step"), "{name: step, suspend: {duration: '0'}, "+takesSemaphore+"}"),
	}
	awaitQueued(ns, waiters...)
	text, holder := inspect(t, admin, "locks", "-n", ns.Name), other.Name+"/holder"
	for _, line := range []string{lock + ": 1 of 1 held, 2 waiting\n", "holds " + holder + " (work)\n", "1 " + ns.Name + "/b (step), priority 5, ", "2 " + ns.Name + "/a, "} {
		expectText(t, "the list", text, line)
	}
	expectText(t, "why", inspect(t, admin, "why", "a", "-n", ns.Name), lock+" is held by "+holder+" (work); place 2 of 2 in its queue\n")
	expectText(t, "why", inspect(t, admin, "why", "b", "-n", ns.Name), "place 1 of 2")

	// One who cannot see the holder's namespace is told what the waiter last recorded.
	expectText(t, "why", inspect(t, reader, "why", "a"), "is held by "+holder+"/holder-")
	if text := inspect(t, reader, "locks"); !strings.Contains(text, "only those of "+ns.Name) || !strings.Contains(text, lock+": 0 held, 2 waiting") {
		t.Errorf("a reader of one namespace is shown:\n%s", text)
	}

	other.Do("holder", client.Action{Verb: client.Terminate})
	other.Await("holder", "the end", func(wf witness.Workflow) bool { return wf.Status.Phase.Finished() })
	var locks []struct {
		Holders []struct{ Stopping bool }
		Queue   []struct{ Workflow string }
	}
	rig.Check(t, json.Unmarshal([]byte(inspect(t, admin, "locks", "-n", other.Name, "-o", "json")), &locks))
	if len(locks) != 1 || len(locks[0].Holders) != 1 || !locks[0].Holders[0].Stopping || len(locks[0].Queue) != 2 {
		t.Errorf("while the holder's container lingers, the locks are %+v", locks)
	}
	other.Signal("holder", "work", "go")
	expectVisits(t, ns, 1, waiters...)
}
