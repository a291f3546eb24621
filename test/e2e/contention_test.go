package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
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
	gather := fmt.Sprintf("until [ $(grep -c ^in /marks/visits) -ge %d ]; do sleep 0.05; done; ", permits)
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
	if len(stays) != size || !slices.ContainsFunc(stays, func(s rig.Stay) bool { return s.Concurrent == permits }) {
		t.Errorf("%d steps ran for %d workflows, or never %d at once", len(stays), size, permits)
	}
	awaitTickets(t, etcd.Client(), 0)
	t.Logf("%d workflows finished through %d kills, %[2]d freezes and %[2]d wipes; %d grants were in order", size, rounds, history.checkOrder(ns))
	logReuse(t, ns, stays)
}

func replaceReplica(t *testing.T, fleet *rig.Fleet, victim *rig.Replica) {
	victim.Kill()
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
