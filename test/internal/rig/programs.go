package rig

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kube"
)

// ownersEvery paces the reads of the shards' Leases.
const ownersEvery = 200 * time.Millisecond

// Command returns a program that works on the cluster as its administrator, and ends with the test.
func (c *Cluster) Command(t *testing.T, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	return command
}

// Run returns all that such a program prints, and ends the test if it fails.
func (c *Cluster) Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := c.Command(t, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Oarlock is Run for bin/oarlock.
func (c *Cluster) Oarlock(t *testing.T, args ...string) string {
	t.Helper()
	return c.Run(t, InRepository("bin/oarlock"), args...)
}

// Owners returns the owner of each shard.
func (c *Cluster) Owners(t *testing.T) []install.Owner {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	Check(t, err)
	client, err := kube.New(config, nil)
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

// ExpectReleased fails the test if a pod has a gate, our finalizer or a shard's label, or an unfinished workflow has that label.
func (n *Namespace) ExpectReleased() {
	n.t.Helper()
	pods, err := n.PodAPI.List(n.t.Context(), metav1.ListOptions{})
	Check(n.t, err)
	for _, p := range pods.Items {
		if len(p.Spec.SchedulingGates) > 0 || slices.Contains(p.Finalizers, api.Finalizer) || p.Labels[api.LabelShard] != "" {
			n.t.Errorf("pod %s has gates %v, finalizers %v and labels %v", p.Name, p.Spec.SchedulingGates, p.Finalizers, p.Labels)
		}
	}
	workflows, err := n.WorkflowAPI.List(n.t.Context(), metav1.ListOptions{LabelSelector: api.LabelShard + "," + api.LabelCompleted + "!=true"})
	Check(n.t, err)
	for _, wf := range workflows.Items {
		n.t.Errorf("workflow %s is still in a shard", wf.GetName())
	}
}

// FreePort returns a port of loopback that nothing uses. It is below those that the system hands out
// and those of dbtest, so nothing else comes by it before the caller's program listens.
func FreePort(t *testing.T) (port int) {
	t.Helper()
	Await(t, "a free port", func() bool {
		port = 10_000 + rand.IntN(10_000)
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	})
	return port
}
