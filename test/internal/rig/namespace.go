package rig

import (
	"context"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
)

// Namespace is one test's own namespace. At its end the test fails if the invariant checker saw a promise broken, or if a
// pod, gate or finalizer is left.
type Namespace struct {
	*invariants.Checker
	Name        string
	WorkflowAPI dynamic.ResourceInterface
	PodAPI      typedcore.PodInterface
	Client      client.Client

	t       *testing.T
	cluster *Cluster
	marks   string
}

// Namespace makes a namespace whose pods have the permissions that Argo's installations give them.
func (c *Cluster) Namespace(t *testing.T) *Namespace {
	t.Helper()
	ctx := t.Context()
	made, err := c.Kube.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	Check(t, err)
	name := made.Name
	t.Cleanup(func() {
		Check(t, c.Kube.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})

	Grant(t, c.Kube, name, rbacv1.Subject{Kind: "ServiceAccount", Name: "default", Namespace: name},
		rbacv1.PolicyRule{APIGroups: []string{api.Group}, Resources: []string{"workflowtaskresults"}, Verbs: []string{"create", "patch"}})
	Await(t, "the namespace's service account", func() bool {
		_, err := c.Kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
	return c.Existing(t, name)
}

// Grant gives a permission in a namespace, by a role and a binding that are named after its subject.
func Grant(t *testing.T, kube kubernetes.Interface, namespace string, to rbacv1.Subject, rule rbacv1.PolicyRule) {
	t.Helper()
	meta := metav1.ObjectMeta{Name: "test-" + to.Name}
	role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}
	_, err := kube.RbacV1().Roles(namespace).Create(t.Context(), role, metav1.CreateOptions{})
	Check(t, err)
	_, err = kube.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{to},
	}, metav1.CreateOptions{})
	Check(t, err)
}

// Existing uses a namespace that is already set up. Only what is made from now on is watched and cleaned up.
func (c *Cluster) Existing(t *testing.T, name string) *Namespace {
	t.Helper()
	n := &Namespace{
		Name: name, t: t, cluster: c, marks: t.TempDir(),
		WorkflowAPI: c.Dynamic.Resource(client.Resource("workflows")).Namespace(name),
		PodAPI:      c.Kube.CoreV1().Pods(name),
	}
	replay := client.Replay{Workflows: n.WorkflowAPI, Pods: n.PodAPI}
	n.Client = replay
	if binary := os.Getenv("OARLOCK_TEST_ARGO"); binary != "" {
		n.Client = client.CLI{Binary: binary, Kubeconfig: c.kubeconfig, Namespace: name, Replay: replay}
	}
	ctx, stopWatching := context.WithCancel(context.Background())
	t.Cleanup(stopWatching)
	var err error
	n.Checker, err = invariants.Start(ctx, n.WorkflowAPI, n.PodAPI)
	Check(t, err)
	t.Cleanup(func() { n.audit(ctx) })
	return n
}

// For returns the namespace with its failures going to a subtest.
func (n Namespace) For(t *testing.T) *Namespace {
	n.t = t
	return &n
}

// Create makes a workflow as kubectl would, with no validation, and returns its name.
func (n *Namespace) Create(object *unstructured.Unstructured) string {
	n.t.Helper()
	made, err := n.WorkflowAPI.Create(n.t.Context(), object, metav1.CreateOptions{})
	Check(n.t, err)
	return made.GetName()
}

// Do acts as a client, and returns the name of the workflow to follow once the checker has seen the action.
func (n *Namespace) Do(name string, action client.Action) string {
	n.t.Helper()
	follow, err := n.Client.Do(n.t.Context(), name, action)
	if err != nil {
		n.t.Fatalf("%s %s: %v", action.Verb, name, err)
	}
	if action.Verb != client.Delete {
		n.CatchUp(follow)
	}
	return follow
}
