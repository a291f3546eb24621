// Package podresult takes in what pods say, and records it in their nodes.
//
// Not all of it is worth a write. A pod that ends, or a daemon that is ready, is recorded at once. That a pod is running,
// or why it is pending, is only kept in the [Cache] until it has lasted a second or two, or the workflow is written
// anyway. So a short, healthy step goes from Pending to Succeeded in one commit.
package podresult

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// How long a pod must have been running, or pending, before that alone is worth a
// write. Both count from a time in whole seconds, so the real wait is up to a second less.
const (
	quietRunning = 1500 * time.Millisecond
	quietPending = 2500 * time.Millisecond
)

// Cache holds what each open Pod node's pod was last found to say. It is kept between decisions.
type Cache struct {
	graph    *graph.Graph
	readings map[string]*reading
}

// reading is a pod and what it was found to say.
type reading struct {
	// pod is nil if it was gated. Such a version is soon replaced, and a fan-out would keep hundreds of them in memory.
	pod     *corev1.Pod
	uid     types.UID
	report  *wire.Report
	outcome pod.Outcome
	// replaced says that the node has given this pod up, and awaits another.
	replaced bool
}

// NewCache returns an empty Cache for the nodes of g.
func NewCache(g *graph.Graph) *Cache { return &Cache{graph: g, readings: map[string]*reading{}} }

// Forget drops what is kept for a node.
func (c *Cache) Forget(id string) { delete(c.readings, id) }

// current returns the outcome of a node's pod, or nil if the node has none or its result is decided.
func (c *Cache) current(n *api.Node) *pod.Outcome {
	if last := c.readings[n.ID]; last != nil && !last.replaced && !n.Phase.Finished() && !n.Stopping() {
		return &last.outcome
	}
	return nil
}

// StillPending reports whether a node's pod has yet to run. It looks past the node, which may lag behind.
func (c *Cache) StillPending(n *api.Node) bool {
	if outcome := c.current(n); outcome != nil {
		return outcome.Phase == api.Pending
	}
	return n.AwaitsPod()
}

// isBehind reports whether a node differs from the outcome of its pod, which has not ended.
func (c *Cache) isBehind(n *api.Node, outcome *pod.Outcome) bool {
	if n.Phase == api.Running && outcome.Phase == api.Pending {
		return false
	}
	return outcome.Phase != n.Phase || !statustext.Same(outcome.Message, n.Message) || outcome.Ready && !n.Daemoned ||
		outcome.Progress != "" && outcome.Progress != n.Progress ||
		slices.ContainsFunc(outcome.Containers, func(member pod.ContainerOutcome) bool { return c.containerBehind(n, member) != nil })
}

// containerBehind returns the node of a container set's member, if that differs from its outcome.
func (c *Cache) containerBehind(owner *api.Node, member pod.ContainerOutcome) *api.Node {
	if n := c.graph.Named(statustext.MemberName(owner.Name, member.Name)); n != nil && !n.Phase.Finished() && n.Phase != member.Phase {
		return n
	}
	return nil
}

func (c *Cache) recordContainers(owner *api.Node, outcome *pod.Outcome, now time.Time) {
	for _, member := range outcome.Containers {
		if n := c.containerBehind(owner, member); n != nil {
			c.graph.Update(n.ID, func(n *api.Node) {
				n.Phase, n.Message = member.Phase, member.Message
				if member.Phase.Finished() {
					n.FinishedAt = flow.WholeSeconds(cmp.Or(member.FinishedAt, now))
				}
			})
		}
	}
}

// RecordNow brings a node up to date with its pod, if it has one.
func (c *Cache) RecordNow(id string, now time.Time) {
	n := c.graph.Get(id)
	outcome := c.current(n)
	if outcome == nil || !c.isBehind(n, outcome) {
		return
	}
	c.recordContainers(n, outcome, now)
	c.graph.Update(id, func(n *api.Node) {
		n.Phase, n.Message, n.HostNodeName = outcome.Phase, outcome.Message, outcome.HostNodeName
		n.Progress = cmp.Or(outcome.Progress, n.Progress)
		if outcome.Ready {
			n.Daemoned, n.PodIP = true, outcome.PodIP
		}
	})
}

// AnyHasLasted reports whether one of the given nodes has been behind its pod for long enough to be worth a write.
// Otherwise it asks to be woken when one will have been.
func (c *Cache) AnyHasLasted(ids []string, clock *flow.Clock) bool {
	return slices.ContainsFunc(ids, func(id string) bool {
		n := c.graph.Get(id)
		if outcome := c.current(n); outcome.Phase == api.Running {
			return clock.Due(cmp.Or(outcome.StartedAt, n.StartedAt.Time).Add(quietRunning))
		}
		return clock.Due(n.StartedAt.Add(quietPending))
	})
}

// ListWaits says what each open pod is waited for.
func (c *Cache) ListWaits(waits *flow.Waits) {
	open := c.graph.OpenPods()
	waits.List = slices.Grow(waits.List, len(open))
	for _, id := range open {
		n := c.graph.Get(id)
		if n.Daemoned || n.AwaitsLock() {
			continue
		}
		phase, message := n.Phase, n.Message
		if outcome := c.current(n); outcome != nil {
			phase, message = outcome.Phase, outcome.Message
		}
		w := flow.Wait{NodeID: id, Kind: flow.WaitPod, Cause: "its pod is running", Since: n.StartedAt.Time, Until: "the pod ends"}
		switch {
		case n.Stopping():
			w.Cause, w.Since, w.Until = "its pod is being stopped", n.FinishedAt.Time, "the pod has stored its log and artifacts"
		case n.AwaitsPod():
			w.Cause, w.Until = n.Message, "the pod is created"
		case phase == api.Pending:
			w.Cause, w.Until = cmp.Or(message, "its pod is pending"), "the pod starts"
		}
		waits.Add(w)
		if waits.Cause == "" && n.Phase == api.Pending && statustext.IsLasting(n.Message) {
			waits.Explain(n.DisplayName + ": " + n.Message)
		}
	}
}
