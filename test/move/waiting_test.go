package move

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

func awaitUnready(t *testing.T, r *rig.Replica, words string) {
	t.Helper()
	rig.Await(t, "/readyz to say "+words, func() bool {
		_, err := r.Get(t.Context(), "/readyz")
		return err != nil && strings.Contains(err.Error(), words)
	})
}

func TestReplicasWaitForAnArgoThatHoldsNoLease(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	// A tenant's Deployment stops nobody.
	deployArgo(t, ns.Name, 1)
	ns.Expect(ns.Submit("before", "", rig.Shell("main", "")), api.Succeeded)

	deployArgo(t, local.Namespace, 1)
	for _, r := range fleet.Running() {
		awaitUnready(t, r, "Deployment "+local.Namespace+"/argo")
		if _, err := r.Get(t.Context(), "/readyz?standby=ok"); err != nil {
			t.Errorf("a replica that only waits would hold up a rollout: %v", err)
		}
	}
	name := ns.Submit("meanwhile", "", rig.Shell("main", ""))
	awaitSaid(t, "Waiting: Argo's controller may be running", "shards")
	awaitSaid(t, "oarlock adopt", "why", "-n", ns.Name, name)
	awaitMetric(t, fleet, "oarlock_move_waiting 1")
	ns.CatchUp(name)
	if wf := ns.Workflow(name); wf.Status.Phase != "" {
		t.Fatalf("a replica ran a workflow beside Argo: %s", ns.Describe(name))
	}

	patchArgo(t, []byte(`{"spec": {"replicas": 0}}`))
	ns.Expect(name, api.Succeeded)
	rig.Await(t, "the wait to be over", func() bool { return !strings.Contains(cluster.Oarlock(t, "shards"), "Waiting") })
}

func TestAReplicaNeverTakesTheDefaultsByAccident(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	replicas := rbacv1.Subject{Kind: "ServiceAccount", Name: install.ServiceAccount, Namespace: local.Namespace}
	rig.Grant(t, cluster.Kube, ns.Name, replicas, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	start := func(args ...string) *rig.Replica {
		r, err := fleet.StartWith(t.Context(), args...)
		rig.Check(t, err)
		return r
	}
	expect := func(words string, args ...string) {
		t.Helper()
		r := start(args...)
		defer r.Kill()
		awaitUnready(t, r, words)
	}
	expect("there is no ConfigMap "+local.Namespace+"/named", "--configmap=named")
	expect("there is no ConfigMap "+ns.Name+"/"+install.ArgoConfigMap, "--argo-namespace="+ns.Name)

	// Argo runs in a namespace that the replica has not been told of.
	_, err := cluster.Kube.CoreV1().ConfigMaps(ns.Name).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: install.ArgoConfigMap}}, metav1.CreateOptions{})
	rig.Check(t, err)
	t.Run("elsewhere", func(t *testing.T) {
		deployArgo(t, "default", 1)
		expect("Deployment default/argo", "--argo-namespace="+ns.Name)
	})

	// It runs where it cannot be seen at all.
	byArgo := ns.Object("by-argo", "", rig.Shell("main", ""))
	byArgo.SetLabels(map[string]string{api.LabelPhase: string(api.Succeeded), api.LabelCompleted: "true"})
	ns.Create(byArgo)
	expect("nothing shows that it is stopped", "--argo-namespace="+ns.Name)
	told := start("--argo-namespace="+ns.Name, "--skip-argo-check")
	rig.Await(t, "a replica that was told not to look", func() bool { return len(told.Status().Working) > 0 })
	told.Kill()

	// Argo is stopped, and its settings are under another name than the default.
	cluster.Oarlock(t, "release")
	for _, r := range fleet.Running() {
		awaitUnready(t, r, "released")
	}
	deployArgo(t, local.Namespace, 0, "--configmap", "from-helm")
	rig.Check(t, cluster.Kube.CoordinationV1().Leases(local.Namespace).Delete(t.Context(), install.ArgoLeaseName(""), metav1.DeleteOptions{}))
	cluster.Oarlock(t, "release", "--undo")
	awaitUnready(t, fleet.Running()[0], "takes its settings from from-helm")
}
