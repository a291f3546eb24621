//go:build linux

package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/chaos/internal/linearizability"
)

const (
	ownerKeys = "/oarlock/" + local.Namespace + "/sharding/owners/"
	// longestSession is how long a replica may trust a lease after it last heard from etcd.
	longestSession = 4 * time.Second
)

// claims is the record of Oarlock's etcd, from an empty start until it is wiped.
type claims struct {
	recorder
	// changes are those of the shards' owners, and tickets those of the permits.
	changes, tickets []*clientv3.Event
	// wiped is zero for the etcd that lasts to the end.
	wiped time.Duration
}

func (b *bed) recordClaims(client *clientv3.Client) *claims {
	c := &claims{}
	c.start(b, client, func(event *clientv3.Event) {
		if strings.HasPrefix(string(event.Kv.Key), ownerKeys) {
			c.changes = append(c.changes, event)
		} else if strings.HasPrefix(string(event.Kv.Key), ticketKeys) {
			c.tickets = append(c.tickets, event)
		}
	})
	return c
}

func (c *claims) addTo(shards []linearizability.Ownership) error {
	holders := make([]string, len(shards))
	for _, event := range c.changes {
		n, err := strconv.Atoi(strings.TrimPrefix(string(event.Kv.Key), ownerKeys))
		if err != nil {
			return err
		}
		at := c.clock.Between(event.Kv.ModRevision, event.Kv.ModRevision)
		if event.Type == clientv3.EventTypeDelete {
			shards[n].Released(holders[n], at)
		} else {
			holders[n], _, _ = strings.Cut(string(event.Kv.Value), ".")
			shards[n].Claimed(holders[n], at)
		}
	}
	if c.wiped != 0 {
		for n := range shards {
			shards[n].Wiped(linearizability.Span{From: c.wiped, To: c.wiped + longestSession})
		}
	}
	return nil
}

// checkOwnership checks the claims in Oarlock's etcd against the epochs and commits in Kubernetes'. The recorders must have
// finished.
func (b *bed) checkOwnership() {
	shards, claimChanges := make([]linearizability.Ownership, install.DefaultShards), 0
	for _, generation := range b.etcd.generations {
		if err := generation.addTo(shards); err != nil {
			b.t.Error(err)
		}
		claimChanges += len(generation.changes)
	}
	o := b.objects
	for _, w := range o.epochs {
		shards[w.shard].Took(w.replica, w.epoch, o.clock.Between(w.from, w.to))
	}
	for _, w := range o.commits {
		shards[w.shard].Wrote(w.epoch, o.clock.Between(w.from, w.to))
	}
	for n := range shards {
		if err := shards[n].Check(b.file(fmt.Sprintf("shard-%d.html", n))); err != nil {
			b.t.Errorf("the ownership of shard %d: %v", n, err)
		}
	}
	b.t.Logf("Ownership: checked %d claims and releases, %d epochs and %d commits", claimChanges, len(o.epochs), len(o.commits))
	if len(o.epochs) <= len(shards) || len(o.commits) == 0 {
		b.t.Error("the history holds no hand-over or no commit")
	}
}
