package trial

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/bench/internal/fleet"
	"oarlock.dev/oarlock/bench/internal/meter"
	"oarlock.dev/oarlock/internal/install"
)

// usage is what was used while the meters ran.
type usage struct {
	// controllers includes each one's peak memory since it started.
	controllers        []fleet.Usage
	apiServer, harness time.Duration
	requests           []meter.Traffic
	etcdWrites         etcdWrites
	// length is how long the meters ran.
	length time.Duration
	// owners are the shards' at the end, and terms counts the terms of ownership that began. Only Oarlock has them.
	owners []install.Owner
	terms  int64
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

// readOwners also returns the sum of the shards' epochs.
func (t *trial) readOwners(ctx context.Context) (owners []install.Owner, epochs int64, err error) {
	if t.Fleet.Engine != fleet.Oarlock {
		return nil, 0, nil
	}
	owners, err = t.env.Owners(ctx)
	for _, owner := range owners {
		epochs += owner.Epoch
	}
	return owners, epochs, err
}

func (t *trial) startMeters(ctx context.Context) (stop func() (usage, error), _ error) {
	_, epochs, ownersErr := t.readOwners(ctx)
	before, err := t.readProcesses()
	if err := errors.Join(ownersErr, err); err != nil {
		return nil, err
	}
	started, stopEtcd := time.Now(), t.countEtcdWrites(ctx)
	t.env.Meter.Take()
	return func() (usage, error) {
		used, err := t.readProcesses()
		used.length = time.Since(started)
		used.apiServer -= before.apiServer
		used.harness -= before.harness
		for i := range used.controllers {
			used.controllers[i].CPU -= before.controllers[i].CPU
		}
		var etcdErr error
		used.requests = t.env.Meter.Take()
		used.etcdWrites, etcdErr = stopEtcd()
		used.owners, used.terms, ownersErr = t.readOwners(ctx)
		used.terms -= epochs
		return used, errors.Join(err, etcdErr, ownersErr)
	}, nil
}

func (t *trial) countEtcdWrites(ctx context.Context) (stop func() (etcdWrites, error)) {
	ctx, cancel := context.WithCancel(ctx)
	changes := t.env.Etcd.Watch(ctx, "/oarlock/", clientv3.WithPrefix())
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
	return func() (_ etcdWrites, err error) {
		select {
		case <-done:
			err = errors.New("the harness lost its watch of etcd")
		default:
		}
		cancel()
		<-done
		return writes, err
	}
}
