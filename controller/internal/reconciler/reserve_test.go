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
	table := locks.NewCache(session, 1)
	go session.Mirror(table.Apply)
	desk := table.ForShard(0, must(session.Claim(t.Context(), 0)))
	defer desk.Open(func([]store.Key) {})()

	o := w.claim()
	options := o.operator.Options
	options.Term.Permits, options.Env = desk, labelledNamespace{w}
	o.operator = New(options)
	o.seePods()
	o.operator.IntakeListed([]*store.Object{must(kube.Get(t.Context(), store.Workflows, w.key.Namespace, w.key.Name))}, 0)
	for deadline := time.Now().Add(30 * time.Second); !desk.Awaits(w.key); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the shard does not wait for the workflow")
		}
	}
	// The workflow gets no pass, as if its namespace's workers were all busy.
	for range 2 {
		must(o.operator.Reconcile(t.Context(), locks.RestoreKey))
		w.skew += restoreTimeout
	}
	stored := must(client.Get(t.Context(), "/test/permits/", clientv3.WithPrefix())).Kvs
	for _, entry := range stored {
		if strings.Contains(string(entry.Value), `"`+string(permit.ParallelismLock(w.key.Namespace))+`"`) {
			return
		}
	}
	t.Errorf("no slot of the namespace is reserved: %v", stored)
}
