package rig

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// ownersEvery paces the reads of the shards' Leases.
const ownersEvery = 200 * time.Millisecond

// Owners returns the owner of each shard.
func (c *Cluster) Owners(t *testing.T) []install.Owner {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	Check(t, err)
	client, err := kubeclient.New(config, nil)
	Check(t, err)
	owners, err := install.Owners(t.Context(), client, install.DefaultNamespace)
	Check(t, err)
	return owners
}

// AwaitNewTerms waits until every shard has an owner, in a later term than before.
func (c *Cluster) AwaitNewTerms(t *testing.T, before []install.Owner) {
	t.Helper()
	Await(t, "a new term of every shard", func() bool {
		time.Sleep(ownersEvery)
		return !slices.ContainsFunc(c.Owners(t), func(o install.Owner) bool { return o.Replica == "" || o.Epoch <= before[o.Shard].Epoch })
	})
}

// ExpectHandedBack fails the test if a pod has a gate, our finalizer or a shard label, or if an unfinished workflow has that
// label.
func (n *Namespace) ExpectHandedBack() {
	n.t.Helper()
	pods, err := n.PodAPI.List(n.t.Context(), metav1.ListOptions{})
	Check(n.t, err)
	for _, p := range pods.Items {
		if len(p.Spec.SchedulingGates) > 0 || slices.Contains(p.Finalizers, api.Finalizer) || p.Labels[api.LabelShard] != "" {
			n.t.Errorf("pod %s has gates %v, finalizers %v and labels %v", p.Name, p.Spec.SchedulingGates, p.Finalizers, p.Labels)
		}
	}
	workflows, err := n.WorkflowAPI.List(n.t.Context(),
		metav1.ListOptions{LabelSelector: api.LabelShard + "," + api.LabelCompleted + "!=true"})
	Check(n.t, err)
	for _, wf := range workflows.Items {
		n.t.Errorf("workflow %s is still in a shard", wf.GetName())
	}
}
