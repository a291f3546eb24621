package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

// readerOf returns the kubeconfig of a user who may only read one namespace's workflows and pods.
func readerOf(t *testing.T, ns *rig.Namespace) string {
	return kubeconfigOf(t, ns,
		rbacv1.PolicyRule{APIGroups: []string{api.Group, ""}, Resources: []string{"workflows", "pods"}, Verbs: []string{"get", "list"}})
}

// kubeconfigOf returns the kubeconfig of a user who has only one rule, in one namespace.
func kubeconfigOf(t *testing.T, ns *rig.Namespace, rule rbacv1.PolicyRule) string {
	rig.Grant(t, cluster.Kube, ns.Name, rbacv1.Subject{Kind: "User", Name: "reader"}, rule)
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
	asReader, lock := "--kubeconfig="+readerOf(t, ns), ns.Name+"/ConfigMap/limits/s"
	setLimit(t, ns, 1)
	expectText(t, "the list", cluster.Oarlock(t, "locks", "-n", ns.Name), "No lock is held")

	awaitAlive(other, other.Submit("holder", "", steps("work"), rig.Shell("work", `trap '' TERM; `+rig.Block,
		"synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: s}, namespace: "+ns.Name+"}]}")), "work")
	waiters := []string{
		ns.Submit("a", takesSemaphore, instant),
		ns.Submit("b", "priority: 5", steps("step"), "{name: step, suspend: {duration: '0'}, "+takesSemaphore+"}"),
	}
	awaitQueued(ns, waiters...)
	text, holder := cluster.Oarlock(t, "locks", "-n", ns.Name), other.Name+"/holder"
	for _, line := range []string{lock + ": 1 of 1 held, 2 waiting\n", "holds " + holder + " (work)\n", "1 " + ns.Name + "/b (step), priority 5, ", "2 " + ns.Name + "/a, "} {
		expectText(t, "the list", text, line)
	}
	expectText(t, "why", cluster.Oarlock(t, "why", "a", "-n", ns.Name), lock+" is held by "+holder+" (work); place 2 of 2 in its queue\n")
	expectText(t, "why", cluster.Oarlock(t, "why", "b", "-n", ns.Name), "place 1 of 2")

	// One who cannot see the holder's namespace is told what the waiter last recorded.
	expectText(t, "why", cluster.Oarlock(t, "why", "a", asReader), "is held by "+holder+"/holder-")
	if text := cluster.Oarlock(t, "locks", asReader); !strings.Contains(text, "only those of "+ns.Name) || !strings.Contains(text, lock+": 0 held, 2 waiting") {
		t.Errorf("a reader of one namespace is shown:\n%s", text)
	}

	other.Do("holder", client.Action{Verb: client.Terminate})
	other.AwaitEnd("holder")
	var locks []struct {
		Holders []struct{ Stopping bool }
		Queue   []struct{ Workflow string }
	}
	rig.Check(t, json.Unmarshal([]byte(cluster.Oarlock(t, "locks", "-n", other.Name, "-o", "json")), &locks))
	if len(locks) != 1 || len(locks[0].Holders) != 1 || !locks[0].Holders[0].Stopping || len(locks[0].Queue) != 2 {
		t.Errorf("while the holder's container lingers, the locks are %+v", locks)
	}
	other.Signal("holder", "work", "go")
	expectVisits(t, ns, 1, waiters...)
}
