package rig

import (
	"context"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"oarlock.dev/oarlock/internal/etcdtest"
)

// Etcd returns a client of the etcd that the replicas share with the API server.
func (f *Fleet) Etcd(t *testing.T) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{f.cluster.EtcdEndpoint()}, Logger: zap.NewNop()})
	Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// OwnEtcd replaces the replicas, for one test, with the given number of new ones. These use an etcd of their own, which the
// test may wipe.
func (f *Fleet) OwnEtcd(t *testing.T, replicas int) *etcdtest.Server {
	t.Helper()
	server := etcdtest.Start(t)
	f.replace(t, []string{"--etcd-endpoints", server.Endpoint()}, replicas)
	t.Cleanup(func() { f.replace(t, nil, replicaCount) })
	return server
}

func (f *Fleet) replace(t *testing.T, args []string, replicas int) {
	t.Helper()
	for _, r := range f.Running() {
		r.Kill()
	}
	f.args = args
	for range replicas {
		_, err := f.Start(context.Background())
		Check(t, err)
	}
	Await(t, "the new replicas to share the shards", f.Balanced)
}
