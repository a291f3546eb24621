package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// awaitTickets waits until so many workflows hold or await a permit in etcd.
func awaitTickets(t *testing.T, etcd *clientv3.Client, want int64) {
	t.Helper()
	rig.Await(t, fmt.Sprint(want, " tickets in etcd"), func() bool {
		tickets, err := etcd.Get(t.Context(), etcdPrefix+"permits/tickets/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		return err == nil && tickets.Count == want
	})
}

func TestControllerAndNamespaceParallelism(t *testing.T) {
	fleet, ns, other := cluster.Fleet(t), cluster.Namespace(t), cluster.Namespace(t)
	blocks := rig.Shell("main", rig.Visit(rig.Block))
	awaitAlive(ns, ns.Submit("early", "", blocks), "main")
	configure(t, fleet, other, map[string]string{"parallelism": "3", "namespaceParallelism": "1"})
	awaitTickets(t, fleet.Etcd(t), 1) // What was running already counts.

	awaitQueued(ns, ns.Submit("low", "", blocks), ns.Submit("high", "priority: 1", blocks))
	if status := ns.Workflow("low").Status; status.Phase != api.Pending || !status.StartedAt.IsZero() {
		t.Errorf("a postponed workflow has %+v", status)
	}
	expectText(t, "why", cluster.Oarlock(t, "why", "low", "-n", ns.Name), "/namespaceParallelism is held by "+ns.Name+"/early; place 2 of 2")
	expectText(t, "the list", cluster.Oarlock(t, "locks", "-n", ns.Name), "parallelism: 1 of 3 held, 2 waiting")
	// Ages are whole seconds, and the next must be younger.
	time.Sleep(time.Until(ns.Workflow("low").CreationTimestamp.Add(time.Second)))
	// A full namespace holds no other up, and a label raises one's limit as far as the controller's.
	for _, name := range []string{"a", "b", "c"} {
		other.Submit(name, "", blocks)
		other.Await(name, "a phase", func(wf invariants.Workflow) bool { return wf.Status.Phase == api.Running || wf.Status.Message != "" })
	}
	awaitAlive(other, "a", "main")
	awaitQueued(other, "b", "c")
	_, err := cluster.Kube.CoreV1().Namespaces().Apply(t.Context(),
		corev1.Namespace(other.Name).WithLabels(map[string]string{api.LabelParallelismLimit: "9"}), metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)
	awaitAlive(other, "b", "main")

	for _, name := range []string{"early", "high"} {
		ns.Signal(name, "main", "go")
	}
	awaitAlive(ns, "low", "main")
	if other.Runs("c", "main") > 0 {
		t.Error("a fourth workflow ran, or a younger one came first")
	}
	setConfig(t, nil)
	awaitAlive(other, "c", "main")
	ns.Signal("low", "main", "go")
	expectOrder(t, expectVisits(t, ns, 1, "low"), "early", "high", "low")
	awaitTickets(t, fleet.Etcd(t), 3) // Only the labelled namespace is still counted.
}

func TestResourceRateLimitIsForAllShards(t *testing.T) {
	const pods, perSecond, burst = 12, 4, 2
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	configure(t, fleet, ns, map[string]string{"resourceRateLimit": fmt.Sprintf("{limit: %d, burst: %d}", perSecond, burst)})
	start := time.Now()
	for i := range pods / 2 {
		ns.Submit(fmt.Sprint("w", i), lightPods, `{name: main, steps: [[{name: a, template: a, withItems: [1, 2]}]]}`, rig.Shell("a", ""))
	}
	for i := range pods / 2 {
		ns.Expect(fmt.Sprint("w", i), api.Succeeded)
	}
	// A slow machine only makes pods later.
	for i, p := range ns.Pods("") {
		if earliest := time.Duration(i+1-burst) * time.Second / perSecond; p.Created.Sub(start) < earliest {
			t.Errorf("pod number %d was made after %s, before its time of %s", i+1, p.Created.Sub(start), earliest)
		}
	}
}

func TestPlainWorkflowsCostNoEtcdWrite(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	etcd := fleet.Etcd(t)
	// Once a permit has come and gone, every shard has made the one write that a new etcd needs from it.
	ns.Expect(ns.Submit("locked", takesMutex, instant), api.Succeeded)
	awaitTickets(t, etcd, 0)
	const last = etcdPrefix + "permits/end-of-test"
	began, err := etcd.Delete(t.Context(), last)
	rig.Check(t, err)

	for i := range 20 {
		ns.Submit(fmt.Sprint("w", i), lightPods, steps("one", "two"), rig.Shell("one", ""), rig.Shell("two", ""))
	}
	for i := range 20 {
		ns.Expect(fmt.Sprint("w", i), api.Succeeded)
	}
	_, err = etcd.Put(t.Context(), last, "")
	rig.Check(t, err)
	for batch := range etcd.Watch(t.Context(), etcdPrefix, clientv3.WithPrefix(), clientv3.WithRev(began.Header.Revision+1)) {
		rig.Check(t, batch.Err())
		for _, event := range batch.Events {
			key := string(event.Kv.Key)
			if key == last {
				return
			}
			// A replica that stalls on a busy machine joins again, which is no workflow's doing.
			if !strings.HasPrefix(key, etcdPrefix+"sharding/") {
				t.Errorf("%s was written: %s", key, event.Kv.Value)
			}
		}
	}
}
