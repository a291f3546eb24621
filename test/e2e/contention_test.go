package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/rig"
	"oarlock.dev/oarlock/test/internal/witness"
)

const (
	permits = 3
	// permitReuse bounds the median time for which a freed permit lies idle.
	permitReuse = 250 * time.Millisecond
)

// TestContendedSemaphore has workflows on four replicas queue for three permits, while replicas
// are killed and frozen and etcd is wiped. `make locks` runs it at full size.
func TestContendedSemaphore(t *testing.T) {
	size, err := strconv.Atoi(cmp.Or(os.Getenv("OARLOCK_TEST_CONTENDERS"), "40"))
	rig.Check(t, err)
	fleet := cluster.Fleet(t)
	etcd, ns := fleet.OwnEtcd(t, 4), cluster.Namespace(t)
	history := follow(t, etcd)
	silenceEvents(t)

	setLimit(t, ns, 0)
	// The first holders wait for each other, so that all permits are seen in use however slowly pods start.
	gather := fmt.Sprintf("until [ $(grep -c ^in /marks/ledger) -ge %d ]; do sleep 0.05; done; ", permits)
	names := make([]string, size)
	for i := range names {
		// Half hold the permit as a workflow, and half as a template.
		locks := []string{takesSemaphore, ""}
		names[i] = ns.Submit(fmt.Sprintf("w%04d", i), fmt.Sprintf("priority: %d, %s, %s", i*7%3, lightPods, locks[i%2]),
			rig.Shell("main", rig.Visit(gather+"sleep 0.2"), locks[1-i%2]))
	}
	awaitQueued(ns, names...)
	setLimit(t, ns, permits)

	faults := []func(){
		func() { replaceReplica(t, fleet, fleet.Running()[0]) },
		func() { history.wipe() },
		func() { freeze(t, fleet, fleet.Running()[0]) },
	}
	rounds := max(1, size/150)
	for i := range rounds * len(faults) {
		// They are spread over the first two thirds of the run.
		visits := (i + 1) * size * 2 / 3 / (rounds*len(faults) + 1)
		rig.Await(t, fmt.Sprint(visits, " visits"), func() bool { return len(ns.Stays()) >= visits })
		faults[i%len(faults)]()
	}

	stays := expectVisits(t, ns, permits, names...)
	if len(stays) != size || !slices.ContainsFunc(stays, func(s rig.Stay) bool { return s.Company == permits }) {
		t.Errorf("%d steps ran for %d workflows, or never %d at once", len(stays), size, permits)
	}
	awaitTickets(t, etcd.Client(), 0)
	t.Logf("%d workflows finished through %d kills, %[2]d freezes and %[2]d wipes; %d grants were in order", size, rounds, history.checkOrder(ns))
	logReuse(t, ns, stays)
}

func replaceReplica(t *testing.T, fleet *rig.Fleet, victim *rig.Replica) {
	rig.Check(t, victim.Signal(syscall.SIGKILL))
	<-victim.Done()
	_, err := fleet.Start(t.Context())
	rig.Check(t, err)
}

// freeze stops a replica until the others have taken all its shards.
func freeze(t *testing.T, fleet *rig.Fleet, victim *rig.Replica) {
	rig.Await(t, victim.Name()+" to work", func() bool { return len(victim.Status().Working) > 0 })
	rig.Check(t, victim.Signal(syscall.SIGSTOP))
	rig.Await(t, "the others to take over", func() bool {
		working := 0
		for _, r := range fleet.Running() {
			if r != victim {
				working += len(r.Status().Working)
			}
		}
		return working == install.DefaultShards
	})
	rig.Check(t, victim.Signal(syscall.SIGCONT))
}

// logReuse pairs each end of a step with the start that it made room for.
func logReuse(t *testing.T, ns *rig.Namespace, stays []rig.Stay) {
	median := func(ends, starts []time.Time) time.Duration {
		slices.SortFunc(ends, time.Time.Compare)
		slices.SortFunc(starts, time.Time.Compare)
		var gaps []time.Duration
		for i, start := range starts[permits:] {
			gaps = append(gaps, start.Sub(ends[i]))
		}
		slices.Sort(gaps)
		return gaps[len(gaps)/2]
	}
	var outs, ins, exits, ungates []time.Time
	for _, stay := range stays {
		outs, ins = append(outs, stay.Out), append(ins, stay.In)
	}
	for _, p := range ns.Pods("") {
		if !p.Exited.IsZero() && !p.Ungated.IsZero() {
			exits, ungates = append(exits, p.Exited), append(ungates, p.Ungated)
		}
	}
	expectFigure(t, "median from a pod's reported exit until the next is ungated", median(exits, ungates), permitReuse)
	expectFigure(t, "median from a step's last line until the next step's first", median(outs, ins), permitReuse)
}

// etcdHistory is every change to the replicas' keys, with a list for each stretch between wipes.
type etcdHistory struct {
	t      *testing.T
	server *etcdtest.Server
	lives  [][]*clientv3.Event
	// endLife adds the present life to lives.
	endLife func()
}

func follow(t *testing.T, server *etcdtest.Server) *etcdHistory {
	h := &etcdHistory{t: t, server: server}
	h.beginLife()
	return h
}

func (h *etcdHistory) beginLife() {
	ctx, stop := context.WithCancel(h.t.Context())
	changes, life := h.server.Client().Watch(ctx, etcdPrefix, clientv3.WithPrefix(), clientv3.WithRev(1)), make(chan []*clientv3.Event, 1)
	go func() {
		var events []*clientv3.Event
		for batch := range changes {
			events = append(events, batch.Events...)
		}
		life <- events
	}()
	h.endLife = func() { stop(); h.lives = append(h.lives, <-life) }
}

func (h *etcdHistory) wipe() {
	h.server.Stop()
	h.endLife()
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

func grantsIn(life []*clientv3.Event) (grants []grant) {
	holders, owners, steady, restored := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, event := range life {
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
	h.endLife()
	var grants []grant
	for _, life := range h.lives {
		grants = append(grants, grantsIn(life)...)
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

func comesBefore(a, b witness.Workflow) bool {
	var first, second struct{ Priority int }
	_, _ = json.Unmarshal(a.Spec, &first), json.Unmarshal(b.Spec, &second) // The test wrote them.
	return cmp.Or(second.Priority-first.Priority, a.CreationTimestamp.Compare(b.CreationTimestamp.Time)) < 0
}
