package reconciler

import (
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/lease"
)

// labelledNamespace is a world whose namespace has a limit of its own. As in a replica, no other's Config shows it.
type labelledNamespace struct{ *world }

func (w labelledNamespace) ConfigIn(namespace string) *config.Config {
	cfg := *w.cfg
	if namespace == w.key.Namespace {
		cfg.NamespaceOverrides = map[string]int{namespace: 1}
	}
	return &cfg
}

func TestAReservationHeedsItsNamespacesOwnLimit(t *testing.T) {
	w, client := submit(t), etcdtest.Start(t).Client()
	w.patch(`{"metadata": {"labels": {"` + api.LabelPhase + `": "Running"}}, "status": {"phase": "Running"}}`)
	session := must(lease.Open(t.Context(), client, "/test", time.Hour, lease.Profile{Name: "r"}))
	defer session.Close()
	cache := locks.NewCache(session, 1)
	go session.Mirror(cache.Apply)
	shardLocks := cache.ForShard(0, must(session.Claim(t.Context(), 0)))
	defer shardLocks.Start(locks.Options{Wake: func([]store.Key) {}, WakeRestore: func() {}})()

	o := w.claim()
	options := o.reconciler.Options
	options.Term.Permits, options.Env = shardLocks, labelledNamespace{w}
	o.reconciler = New(options)
	o.reconciler.WorkflowsListed(nil, 0)
	o.seePods()
	o.reconciler.IntakeListed([]*store.Object{must(kube.Get(t.Context(), store.Workflows, w.key.Namespace, w.key.Name))}, 0)
	for deadline := time.Now().Add(30 * time.Second); !shardLocks.Awaits(w.key); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the shard does not wait for the workflow")
		}
	}
	// The workflow is not reconciled, as if its namespace's workers were all busy.
	for range 2 {
		must(o.reconciler.Reconcile(t.Context(), RestoreKey))
		w.skew += restoreTimeout
	}
	stored := must(client.Get(t.Context(), "/test/permits/", clientv3.WithPrefix())).Kvs
	for _, entry := range stored {
		if strings.Contains(string(entry.Value), `"`+string(permit.ParallelismLock(w.key.Namespace))+`"`) {
			return
		}
	}
	t.Errorf("no parallelism permit of the namespace is reserved: %v", stored)
}
