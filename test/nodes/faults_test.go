//go:build linux

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/nodes/internal/multinode"
)

const (
	// staysPut keeps a step from being evicted from a silent node.
	staysPut = "tolerations: [{operator: Exists, effect: NoExecute}]"
	// outOfService is how an administrator says that a silent node is dead.
	outOfService = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
	// reporting makes a step keep a task result while it runs.
	reporting = "echo 1/2 >>$ARGO_PROGRESS_FILE; "
	// shortGrace is a part of how long a pod on a silent node is waited for.
	shortGrace = `podSpecPatch: '{"terminationGracePeriodSeconds": 3}'`
)

func takes(mutex string) string { return "synchronization: {mutexes: [{name: " + mutex + "}]}" }

// prefers is an affinity, for a template or a workflow, that outweighs the scheduler's preference to spread pods.
func prefers(n *multinode.Node) string {
	return fmt.Sprintf(`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
		{weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}}]}}`, n.Name)
}

// aim submits a workflow of one step whose first attempt runs on a node. Later ones may run anywhere.
func (tr *trial) aim(n *multinode.Node, name, settings, script string, fields ...string) string {
	tr.Helper()
	return tr.submit(name, settings, step("main", script, append(fields, prefers(n), shortGrace)...))
}

// awaitRunningOn waits until some workflows each have a step running on a node, by their own record and by their status.
func (tr *trial) awaitRunningOn(n *multinode.Node, names ...string) {
	tr.Helper()
	for _, name := range names {
		tr.until(name, "a step to run on "+n.Name, func(wf invariants.Workflow) bool {
			return slices.ContainsFunc(tr.runningOn(n, name), func(r *run) bool {
				node := wf.Status.Nodes[r.nodeID]
				return node != nil && node.Phase == api.Running
			})
		})
	}
}

func (tr *trial) runningOn(n *multinode.Node, workflow string) []*run {
	return running(tr.record.runs(workflow), func(r *run) bool { return r.host == n.Name })
}

// awaitLoadOn waits until a node runs a step besides those that were aimed at it, and returns how many it runs.
func (tr *trial) awaitLoadOn(n *multinode.Node, aimed []string) (steps int) {
	tr.Helper()
	tr.awaitRunningOn(n, aimed...)
	await(tr.T, func() error {
		if steps = len(tr.runningOn(n, "")); steps <= len(aimed) {
			return fmt.Errorf("%s runs nothing of the load", n.Name)
		}
		return nil
	})
	return steps
}

// contend submits a workflow that wants a mutex that is held, and returns once it waits.
func (tr *trial) contend(name, mutex string) string {
	tr.Helper()
	tr.submit(name, "", step("main", holding(mutex, "true"), takes(mutex)))
	tr.until(name, "its wait", func(wf invariants.Workflow) bool { return wf.Node(name).AwaitsLock() })
	return name
}

// expectRuns fails the test unless a workflow has started so many steps by now.
func (tr *trial) expectRuns(name string, want int, when string) {
	tr.Helper()
	if got := len(tr.record.runs(name)); got != want {
		tr.Errorf("%s, %d steps have started and not %d, in %s", when, got, want, tr.ns.Describe(name))
	}
}

// retryOnEveryNode has a step fail twice, though it prefers to stay where it is.
func (tr *trial) retryOnEveryNode() {
	name := tr.aim(tr.cluster.Nodes[0], "wandering", "", "[ {{retries}} = 2 ]", elsewhere)
	tr.expect(api.Succeeded, name)
	tr.expectRuns(name, maxAttempts, "at its end")
}

// partition cuts a node off until Kubernetes has given its pods up, and then lets it come back. Its steps run on meanwhile.
func (tr *trial) partition(n *multinode.Node) {
	const mutex = "across-the-cut"
	retried := tr.aim(n, "cut-retried", "", blockFirst, elsewhere)
	holder := tr.aim(n, "cut-holder", "", holding(mutex, blockFirst), elsewhere, takes(mutex))
	tolerant := tr.aim(n, "cut-tolerant", "", block, staysPut)
	tr.awaitRunningOn(n, holder)
	waiter := tr.contend("cut-waiter", mutex)
	tr.silence(n, "was cut off", []string{retried, holder, tolerant}, n.Disconnect)

	tr.record.release(tolerant)
	tr.expect(api.Succeeded, retried)
	tr.waitPastEviction(holder)
	if len(tr.runningOn(n, holder)) != 1 {
		tr.Fatalf("the step of %s has not survived the cut", holder)
	}
	tr.expectRuns(holder, 1, "while its first attempt still has the mutex")
	tr.expectRuns(waiter, 0, "while the mutex is held on a silent node")

	back := time.Now()
	rig.Check(tr.T, n.Reconnect())
	tr.expect(api.Succeeded, holder, waiter, tolerant)
	tr.Logf("The steps that waited for %s had ended %s after its return", n.Name, since(back))
	tr.awaitWhole()
	if len(tr.readyOn(n, members)) != 1 {
		tr.Fatalf("the member of etcd has left %s, so the loss of one node can now cost the quorum", n.Name)
	}
}

// silence applies a fault to a node that has steps, a replica and a member of etcd. It returns once the other replicas have
// its shards.
func (tr *trial) silence(n *multinode.Node, what string, aimed []string, strike func() error) {
	tr.Helper()
	victims, before := tr.expectOn(n), tr.admin.Owners(tr.T)
	steps, struck := tr.awaitLoadOn(n, aimed), time.Now()
	rig.Check(tr.T, strike())
	tr.silenced[n.Name] = true
	tr.awaitTakeover(victims)
	tr.Logf("%s %s with %d running steps, %d of the replicas and etcd's leader. Its shards had other owners after %s", n.Name, what, steps, len(victims), since(struck))
	disturbed := slices.DeleteFunc(tr.admin.Owners(tr.T), func(now install.Owner) bool {
		return slices.Contains(victims, before[now.Shard].Replica) || now.Epoch == before[now.Shard].Epoch
	})
	tr.Logf("%d shards of the other replicas began a new term meanwhile", len(disturbed))
}

// waitPastEviction returns well after the time by which a working kubelet would have ended a workflow's first pod.
func (tr *trial) waitPastEviction(name string) {
	tr.Helper()
	const margin = 15 * time.Second
	tr.until(name, "its pod's eviction", func(invariants.Workflow) bool {
		due := tr.ns.Pods(name)[0].DeletionTimestamp
		return due != nil && time.Since(due.Time) > margin
	})
}

// loseAndDrain has a node lose power, and drains another while the first is still silent. Then both come back.
func (tr *trial) loseAndDrain(lost, drained *multinode.Node) {
	const mutex = "on-the-lost-node"
	plain := tr.aim(lost, "lost-plain", "", reporting+block)
	retried := tr.aim(lost, "lost-retried", "", reporting+blockFirst, elsewhere)
	terminated := tr.aim(lost, "lost-terminated", takes(mutex), holding(mutex, block), staysPut)
	tolerant := tr.aim(lost, "lost-tolerant", "", block, staysPut)
	tr.awaitRunningOn(lost, terminated)
	waiter := tr.contend("lost-waiter", mutex)
	tr.until(plain, "its progress", func(wf invariants.Workflow) bool { return wf.Node(plain).Progress == "1/2" })
	tr.silence(lost, "lost power", []string{plain, retried, terminated, tolerant}, lost.PowerOff)
	tr.record.notePowerLoss(lost.Name)

	// None of these needs a word from the node.
	tr.ns.Do(terminated, client.Action{Verb: client.Terminate})
	tr.expect(api.Failed, terminated)
	tr.expect(api.Error, plain)
	tr.expect(api.Succeeded, retried)

	awaitDrained := tr.drain(drained)
	tr.waitPastEviction(terminated)
	tr.expectRuns(waiter, 0, "while the mutex is held on a silent node")
	if len(tr.readyOn(drained, members)) != 1 {
		tr.Errorf("the drain has taken a second member of etcd")
	}

	declared := time.Now()
	tr.kubectl("taint", "node", lost.Name, outOfService)
	tr.expect(api.Succeeded, waiter)
	tr.Logf("The step that waited for a mutex on %s had ended %s after that was marked out of service", lost.Name, since(declared))
	awaitDrained()
	tr.awaitWhole()

	rig.Check(tr.T, lost.PowerOn())
	rig.Check(tr.T, lost.AwaitReady())
	tr.kubectl("taint", "node", lost.Name, outOfService+"-")
	tr.kubectl("uncordon", drained.Name)
	tr.expect(api.Failed, tolerant)
	tr.expect(api.Succeeded, tr.aim(lost, "rebooted", "", "[ $HOST = "+lost.Name+" ]"))
}

// drain starts `kubectl drain`, and returns once that has evicted the steps that it may. The rest waits for etcd's disruption budget.
func (tr *trial) drain(n *multinode.Node) (awaitDrained func()) {
	plain := tr.aim(n, "drained-plain", "", block)
	retried := tr.aim(n, "drained-retried", "", blockFirst, elsewhere)
	guarded := tr.aim(n, "drained-guarded", "podDisruptionBudget: {minAvailable: 9999}", block)
	victims := tr.expectOn(n)
	steps, began := tr.awaitLoadOn(n, []string{plain, retried, guarded}), time.Now()

	output, err := os.Create(filepath.Join(tr.TempDir(), "drain"))
	rig.Check(tr.T, err)
	defer output.Close()
	printed := func() string {
		text, err := os.ReadFile(output.Name())
		rig.Check(tr.T, err)
		return string(text)
	}
	command := tr.admin.Command(tr.T, "kubectl", "drain", n.Name, "--delete-emptydir-data", "--timeout", (2 * waitTimeout).String())
	command.Stdout, command.Stderr = output, output
	rig.Check(tr.T, command.Start())
	tr.drained[n.Name] = true

	tr.expect(api.Error, plain)
	tr.expect(api.Succeeded, retried)
	for _, pod := range []string{guarded, members} {
		await(tr.T, func() error {
			if !strings.Contains(printed(), `error when evicting pods/"`+pod) {
				return fmt.Errorf("no budget has held up the eviction of %s:\n%s", pod, printed())
			}
			return nil
		})
	}
	tr.record.release(guarded)
	tr.expect(api.Succeeded, guarded)
	return func() {
		if err := command.Wait(); err != nil {
			tr.Fatalf("kubectl drain: %v\n%s", err, printed())
		}
		tr.Logf("%s was drained of %d running steps, %d of the replicas and a member of etcd in %s", n.Name, steps, len(victims), since(began))
	}
}
