package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// etcdHistory is every change to the replicas' keys, with a list for each stretch between wipes.
type etcdHistory struct {
	t           *testing.T
	server      *etcdtest.Server
	generations [][]*clientv3.Event
	// endGeneration adds the present generation to generations.
	endGeneration func()
}

func follow(t *testing.T, server *etcdtest.Server) *etcdHistory {
	h := &etcdHistory{t: t, server: server}
	h.beginLife()
	return h
}

func (h *etcdHistory) beginLife() {
	ctx, stop := context.WithCancel(h.t.Context())
	changes, generation := h.server.Client().Watch(ctx, etcdPrefix, clientv3.WithPrefix(), clientv3.WithRev(1)), make(chan []*clientv3.Event, 1)
	go func() {
		var events []*clientv3.Event
		for batch := range changes {
			events = append(events, batch.Events...)
		}
		generation <- events
	}()
	h.endGeneration = func() { stop(); h.generations = append(h.generations, <-generation) }
}

func (h *etcdHistory) wipe() {
	h.server.Stop()
	h.endGeneration()
	h.server.StartEmpty()
	h.beginLife()
}

// A grant is a workflow's coming to hold a permit, and what etcd held then.
type grant struct {
	workflow string
	holders  map[string]bool
	// owned are the shards that have had an owner since the grant before, which its taker is sure to have seen.
	owned map[string]bool
}

func grantsIn(generation []*clientv3.Event) (grants []grant) {
	holders, owners, steady, restored := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, event := range generation {
		parts := strings.Split(strings.TrimPrefix(string(event.Kv.Key), etcdPrefix), "/")
		var ticket struct{ Held []any }
		switch folder := parts[1]; {
		case folder == "owners" && event.Type == clientv3.EventTypePut:
			owners[parts[2]] = true
		case folder == "owners":
			delete(owners, parts[2])
			delete(steady, parts[2])
		case folder == "restored" && !restored[parts[2]]:
			restored[parts[2]], steady = true, maps.Clone(owners)
		case folder != "tickets":
		case json.Unmarshal(event.Kv.Value, &ticket) != nil || len(ticket.Held) == 0:
			delete(holders, parts[3])
		case !holders[parts[3]]:
			if len(restored) == install.DefaultShards {
				grants, steady = append(grants, grant{parts[3], maps.Clone(holders), steady}), maps.Clone(owners)
			}
			holders[parts[3]] = true
		}
	}
	return grants
}

// checkOrder fails the test if a grant passed over more waiters than there were free permits
// to spare, and returns how many grants there were. The waiters are those who were granted later.
func (h *etcdHistory) checkOrder(ns *rig.Namespace) int {
	h.endGeneration()
	var grants []grant
	for _, generation := range h.generations {
		grants = append(grants, grantsIn(generation)...)
	}
	for i, g := range grants {
		passed := map[string]bool{}
		for _, later := range grants[i+1:] {
			waiter := ns.Workflow(later.workflow)
			owned := g.owned[strconv.Itoa(shard.Of(string(waiter.UID), install.DefaultShards))]
			if owned && !g.holders[waiter.Name] && comesBefore(waiter, ns.Workflow(g.workflow)) {
				passed[waiter.Name] = true
			}
		}
		if len(g.holders)+len(passed) >= permits {
			h.t.Errorf("%s was granted while %v held permits and %v came first", g.workflow, g.holders, passed)
		}
	}
	if len(grants) < len(ns.Names())/2 {
		h.t.Errorf("only %d grants were seen", len(grants))
	}
	return len(grants)
}

func comesBefore(a, b invariants.Workflow) bool {
	var first, second struct{ Priority int }
	_, _ = json.Unmarshal(a.Spec, &first), json.Unmarshal(b.Spec, &second) // The test wrote them.
	return cmp.Or(second.Priority-first.Priority, a.CreationTimestamp.Compare(b.CreationTimestamp.Time)) < 0
}
