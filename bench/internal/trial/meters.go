package trial

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/meter"
)

// usage is what was used while the meters ran.
type usage struct {
	// controllers includes each one's peak memory since it started.
	controllers        []fleet.Usage
	apiServer, harness time.Duration
	requests           []meter.Traffic
	etcdWrites         etcdWrites
	// These are as track.Watcher.Stored gives them.
	written, kept int
}

// etcdWrites counts the transactions that changed Oarlock's own keys. Renewing a lease does not count.
type etcdWrites struct {
	// locking counts those for workflows that are meant to take locks, and other counts the rest.
	locking, other int
}

// count takes whole transactions, as a watch brings them.
func (w *etcdWrites) count(events []*clientv3.Event, isLocking func(key string) bool) {
	revisions := map[int64]bool{}
	for _, event := range events {
		revisions[event.Kv.ModRevision] = revisions[event.Kv.ModRevision] || isLocking(string(event.Kv.Key))
	}
	for _, locking := range revisions {
		if locking {
			w.locking++
		} else {
			w.other++
		}
	}
}

func (t *trial) readProcesses() (usage, error) {
	apiServer, apiErr := fleet.UsageOf(t.env.Cluster.ControlPlanePid())
	harness, err := fleet.UsageOf(os.Getpid())
	return usage{controllers: t.fleet.Usage(), apiServer: apiServer.CPU, harness: harness.CPU}, errors.Join(apiErr, err)
}

func (t *trial) startMeters(ctx context.Context) (stop func() (usage, error), _ error) {
	before, err := t.readProcesses()
	if err != nil {
		return nil, err
	}
	stopEtcd, err := t.countEtcdWrites(ctx)
	if err != nil {
		return nil, err
	}
	t.env.Meter.Take()
	return func() (usage, error) {
		used, err := t.readProcesses()
		used.apiServer -= before.apiServer
		used.harness -= before.harness
		for i := range used.controllers {
			used.controllers[i].CPU -= before.controllers[i].CPU
		}
		var etcdErr error
		used.requests = t.env.Meter.Take()
		used.etcdWrites, etcdErr = stopEtcd()
		return used, errors.Join(err, etcdErr)
	}, nil
}

func (t *trial) countEtcdWrites(ctx context.Context) (stop func() (etcdWrites, error), _ error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{t.env.Cluster.EtcdEndpoint()}, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	changes := client.Watch(ctx, "/oarlock/", clientv3.WithPrefix())
	var writes etcdWrites
	done := make(chan struct{})
	go func() {
		defer close(done)
		for batch := range changes {
			writes.count(batch.Events, func(key string) bool {
				return t.Queued > 0 && strings.Contains(key, "/tickets/"+t.Beside.Namespace+"/")
			})
		}
	}()
	return func() (etcdWrites, error) {
		select {
		case <-done:
			err = errors.New("the harness lost its watch of etcd")
		default:
		}
		client.Close()
		<-done
		return writes, err
	}, nil
}
