package rig

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/dynamic"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/witness"
)

// Namespace is one test's place in the cluster. When the test ends, it fails if the witness
// saw a promise broken, or if a pod, gate or finalizer is left.
type Namespace struct {
	*witness.Witness
	Name        string
	WorkflowAPI dynamic.ResourceInterface
	PodAPI      typedcore.PodInterface
	Client      client.Client

	t       *testing.T
	cluster *Cluster
	marks   string
}

// Namespace makes a namespace whose pods have the rights that Argo's installations give them.
func (c *Cluster) Namespace(t *testing.T) *Namespace {
	t.Helper()
	ctx, create := t.Context(), metav1.CreateOptions{}
	made, err := c.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, create)
	Check(t, err)
	name := made.Name
	t.Cleanup(func() {
		Check(t, c.Kube.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})

	executor := metav1.ObjectMeta{Name: "executor"}
	_, err = c.Kube.RbacV1().Roles(name).Create(ctx, &rbacv1.Role{ObjectMeta: executor, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{api.Group}, Resources: []string{"workflowtaskresults"}, Verbs: []string{"create", "patch"}},
	}}, create)
	Check(t, err)
	_, err = c.Kube.RbacV1().RoleBindings(name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: executor,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: executor.Name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Name: "default", Namespace: name}},
	}, create)
	Check(t, err)
	Await(t, "the namespace's service account", func() bool {
		_, err := c.Kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
	return c.Existing(t, name)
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
	n.Witness, err = witness.Start(ctx, n.WorkflowAPI, n.PodAPI)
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

// Do acts as a client, and returns the name of the workflow to follow once the witness has seen the action.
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

// CatchUp waits until the witness has seen the workflow as it is now.
func (n *Namespace) CatchUp(name string) {
	n.t.Helper()
	live, err := n.WorkflowAPI.Get(n.t.Context(), name, metav1.GetOptions{})
	Check(n.t, err)
	n.Await(name, "its latest version", func(wf witness.Workflow) bool { return hasReached(wf, live) })
}

// LatestPods is Pods, once the witness has seen the workflow's pods as they are now.
// Pods have a watch of their own, which may lag behind that of workflows.
func (n *Namespace) LatestPods(name string) (seen []witness.Pod) {
	n.t.Helper()
	live, err := n.PodAPI.List(n.t.Context(), metav1.ListOptions{LabelSelector: api.LabelWorkflow + "=" + name})
	Check(n.t, err)
	n.Await(name, "its pods' latest versions", func(witness.Workflow) bool {
		seen = n.Pods(name)
		return !slices.ContainsFunc(live.Items, func(now corev1.Pod) bool {
			return !slices.ContainsFunc(seen, func(p witness.Pod) bool { return p.UID == now.UID && hasReached(p, &now) })
		})
	})
	return seen
}

func hasReached(seen, live metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), live.GetResourceVersion())
	return err == nil && order >= 0
}

// Waits is the witness's, once that has seen the exit of each step that succeeded.
func (n *Namespace) Waits(name string) []witness.Wait {
	n.t.Helper()
	n.Await(name, "its pods' exits", func(wf witness.Workflow) bool {
		exited := map[string]bool{}
		for _, p := range n.Pods(name) {
			if !p.Exited.IsZero() {
				exited[p.Annotations[api.AnnotationNodeID]] = true
			}
		}
		for id, node := range wf.Status.Nodes {
			if node.Type == api.TypePod && node.Phase == api.Succeeded && !exited[id] {
				return false
			}
		}
		return true
	})
	return n.Witness.Waits(name)
}

// Await returns the workflow once a condition holds of it. It waits longer for one that keeps moving.
func (n *Namespace) Await(name, what string, holds func(witness.Workflow) bool) (wf witness.Workflow) {
	n.t.Helper()
	start := time.Now()
	for range maxExtensions {
		version := n.Workflow(name).ResourceVersion
		if eventually(func() bool { wf = n.Workflow(name); return holds(wf) }) {
			return wf
		}
		if wf.ResourceVersion == version {
			break
		}
	}
	n.t.Fatalf("waited %s for %s of %s", time.Since(start).Round(time.Second), what, n.Describe(name))
	return wf
}

// AwaitEnd returns the workflow once it has finished.
func (n *Namespace) AwaitEnd(name string) witness.Workflow {
	n.t.Helper()
	return n.Await(name, "the end", func(wf witness.Workflow) bool { return wf.Status.Phase.Finished() })
}

// Expect returns the workflow once it has finished, and ends the test unless that is in the given phase.
func (n *Namespace) Expect(name string, phase api.Phase) witness.Workflow {
	n.t.Helper()
	wf := n.AwaitEnd(name)
	if wf.Status.Phase != phase {
		n.t.Fatalf("want %s, got %s", phase, n.Describe(name))
	}
	return wf
}

// AwaitPod returns the workflow's oldest pod of which a condition holds, once there is one.
func (n *Namespace) AwaitPod(name, what string, holds func(witness.Pod) bool) (found witness.Pod) {
	n.t.Helper()
	n.Await(name, what, func(witness.Workflow) bool {
		for _, found = range n.Pods(name) {
			if holds(found) {
				return true
			}
		}
		return false
	})
	return found
}
