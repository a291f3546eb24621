//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// An attempt is what is known of one Pod node from outside its workflow's status.
type attempt struct {
	// run is empty if the step never started.
	run
	pod invariants.Pod
}

// An ending is one way for a step to end.
type ending struct {
	name  string
	phase api.Phase
	// message is how the node's message starts.
	message string
	// fault says that the step is not to blame.
	fault bool
	// isTrue reports whether it really happened.
	isTrue func(attempt) bool
}

func (tr *trial) endings() []ending {
	deletedFrom := func(hosts map[string]bool) func(attempt) bool {
		return func(a attempt) bool { return a.pod.DeletionTimestamp != nil && hosts[a.pod.Spec.NodeName] }
	}
	endedBy := func(end string) func(attempt) bool { return func(a attempt) bool { return a.end == end } }
	return []ending{
		{"succeeded", api.Succeeded, "", false, endedBy("0")},
		{"failed on purpose", api.Failed, "main: Error (exit code 1)", false, endedBy("1")},
		{"evicted from a silent node", api.Error, "pod deleted: DeletionByTaintManager", true, deletedFrom(tr.silenced)},
		{"evicted by the drain", api.Error, "pod deleted: EvictionByEvictionAPI", true, deletedFrom(tr.drained)},
		{"found dead after the reboot", api.Failed, "main: Unknown (exit code 255)", true, endedBy(powerLoss)},
		{"terminated", api.Failed, "workflow shutdown with strategy:  Terminate", true, func(a attempt) bool { return a.workflow == "lost-terminated" }},
	}
}

// judgeWorkflows waits for every workflow's end, and holds its status to the steps' record and to the faults.
func (tr *trial) judgeWorkflows() {
	names, phases, counts := tr.ns.Names(), map[api.Phase]int{}, map[string]int{}
	for _, name := range names {
		wf := tr.awaitEnd(name)
		phases[wf.Status.Phase]++
		attempts, err := tr.attemptsOf(wf)
		if err = errors.Join(err, tr.judgeSteps(wf, attempts, counts), judgeRetries(wf, attempts)); err != nil {
			tr.Errorf("%v\nin %s", err, tr.ns.Describe(name))
		}
	}
	for _, e := range tr.endings() {
		if counts[e.name] == 0 {
			tr.Errorf("no step %s", e.name)
		}
	}
	tr.Logf("%d workflows ended as %v. %d containers started, and the steps ended as %v", len(names), phases, len(tr.record.runs("")), counts)
}

// attemptsOf returns a workflow's attempts by the IDs of their nodes.
func (tr *trial) attemptsOf(wf invariants.Workflow) (attempts map[string]attempt, err error) {
	attempts = map[string]attempt{}
	for _, p := range tr.ns.LatestPods(wf.Name) {
		if id := p.Annotations[api.AnnotationNodeID]; p.Spec.NodeName != "" {
			attempts[id] = attempt{pod: p}
		}
	}
	for _, r := range tr.record.runs(wf.Name) {
		a, n := attempts[r.nodeID], wf.Status.Nodes[r.nodeID]
		switch {
		case a.nodeID != "":
			err = errors.Join(err, fmt.Errorf("node %s ran twice: on %s, and on %s", r.nodeID, a.host, r.host))
		case n == nil || n.HostNodeName != r.host:
			err = errors.Join(err, fmt.Errorf("node %s ran on %s, which the status does not say", r.nodeID, r.host))
		}
		attempts[r.nodeID] = attempt{*r, a.pod}
	}
	return attempts, err
}

// judgeSteps checks that each step's result is true, and that the workflow failed only if a fault ended a step. It counts the endings.
func (tr *trial) judgeSteps(wf invariants.Workflow, attempts map[string]attempt, counts map[string]int) (err error) {
	endings, excused := tr.endings(), false
	for id, n := range wf.Status.Nodes {
		if n.Type != api.TypePod {
			continue
		}
		a := attempts[id]
		i := slices.IndexFunc(endings, func(e ending) bool { return n.Phase == e.phase && strings.HasPrefix(n.Message, e.message) })
		if i < 0 || a.pod.Pod == nil || !endings[i].isTrue(a) {
			err = errors.Join(err, fmt.Errorf("%s is %s with %q, but its run was %+v", n.Name, n.Phase, n.Message, a.run))
			continue
		}
		counts[endings[i].name]++
		excused = excused || endings[i].fault
	}
	if wf.Status.Phase != api.Succeeded && !excused {
		err = errors.Join(err, errors.New("the workflow failed, and no fault ended any of its steps"))
	}
	return err
}

// judgeRetries checks that each attempt had a node of its own, and that none was left untried.
func judgeRetries(wf invariants.Workflow, attempts map[string]attempt) (err error) {
	for _, n := range wf.Status.Nodes {
		if n.Type != api.TypeRetry {
			continue
		}
		hosts := map[string]bool{}
		for _, id := range n.Children {
			if p := attempts[id].pod; p.Pod != nil {
				hosts[p.Spec.NodeName] = true
			}
		}
		if len(hosts) != len(n.Children) || n.Phase != api.Succeeded && len(n.Children) != maxAttempts {
			err = errors.Join(err, fmt.Errorf("%s is %s after %d attempts on %v", n.Name, n.Phase, len(n.Children), slices.Sorted(maps.Keys(hosts))))
		}
	}
	return err
}

// judgeLocks checks that each lock was full at some time, and never more than that. All but the semaphore are mutexes.
func (tr *trial) judgeLocks() {
	most := map[string]int{semaphore: 0}
	for _, r := range tr.record.runs("") {
		if r.lock != "" {
			most[r.lock] = max(most[r.lock], r.holders)
		}
	}
	for lock, holders := range most {
		if limit := max(1, map[string]int{semaphore: semaphoreLimit}[lock]); holders != limit {
			tr.Errorf("lock %s has a limit of %d, and had at most %d holders", lock, limit, holders)
		}
	}
	tr.Logf("The most holders of each lock at once: %v", most)
}

// expectNothingLeft runs while the finished workflows still exist, so that the garbage collector hides nothing.
func (tr *trial) expectNothingLeft() {
	await(tr.T, func() error {
		var left []string
		for _, r := range running(tr.record.runs(""), func(*run) bool { return true }) {
			left = append(left, fmt.Sprintf("a process of %s on %s", r.nodeID, r.host))
		}
		left = slices.Concat(left, tr.leftInKubernetes(), tr.leftInEtcd())
		if len(left) > 0 {
			return fmt.Errorf("these are left:\n%s", strings.Join(left, "\n"))
		}
		return nil
	})
}

func (tr *trial) leftInKubernetes() (left []string) {
	ctx, all := tr.Context(), metav1.ListOptions{}
	pods, err := tr.admin.Kube.CoreV1().Pods("").List(ctx, all)
	rig.Check(tr.T, err)
	for _, p := range pods.Items {
		ended := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
		held := len(p.Finalizers)+len(p.Spec.SchedulingGates) > 0 || p.Labels[api.LabelShard] != ""
		if p.DeletionTimestamp != nil || p.Namespace == tr.ns.Name && (held || !ended) {
			left = append(left, fmt.Sprintf("pod %s: %s, deleted at %v, with finalizers %v, gates %v and labels %v",
				p.Name, p.Status.Phase, p.DeletionTimestamp, p.Finalizers, p.Spec.SchedulingGates, p.Labels))
		}
	}
	results, err := tr.admin.Dynamic.Resource(client.Resource("workflowtaskresults")).List(ctx, all)
	rig.Check(tr.T, err)
	for _, result := range results.Items {
		left = append(left, "task result "+result.GetName())
	}
	budgets, err := tr.admin.Kube.PolicyV1().PodDisruptionBudgets(tr.ns.Name).List(ctx, all)
	rig.Check(tr.T, err)
	for _, budget := range budgets.Items {
		left = append(left, "disruption budget "+budget.Name)
	}
	return left
}

// leftInEtcd names the workflows that still hold or await a permit.
func (tr *trial) leftInEtcd() (left []string) {
	const permits = "/oarlock/" + install.DefaultNamespace + "/permits/"
	serving := tr.ready(members)
	if len(serving) == 0 {
		return []string{"no member of etcd to ask"}
	}
	err := tr.askEtcd(serving[0], func(ctx context.Context, etcd *clientv3.Client) error {
		reply, err := etcd.Get(ctx, permits, clientv3.WithPrefix())
		if err != nil {
			return err
		}
		if reply.Count == 0 {
			return errors.New("no lock has left a trace under " + permits)
		}
		for _, kv := range reply.Kvs {
			if name, isTicket := strings.CutPrefix(string(kv.Key), permits+"tickets/"); isTicket {
				left = append(left, fmt.Sprintf("the permits of %s: %s", name, kv.Value))
			}
		}
		return nil
	})
	if err != nil {
		return []string{err.Error()}
	}
	return left
}
