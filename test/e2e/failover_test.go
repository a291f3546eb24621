package e2e

import (
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"oarlock.dev/oarlock/internal/proxy"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// takeOver bounds the time from a replica's death until its shards work again.
const takeOver = 6 * time.Second

// strike signals a replica just as one of its pod creations has landed, so that it leaves a pod
// that is not committed. It returns the moment.
func strike(t *testing.T, victim *rig.Replica, signal syscall.Signal) time.Time {
	t.Helper()
	struck := make(chan time.Time, 1)
	once := sync.OnceFunc(func() {
		_ = victim.Signal(signal) // It fails only if the replica has ended.
		struck <- time.Now()
	})
	victim.Proxy.Set(proxy.Faults{Write: func(proxy.Write) proxy.Fate {
		return proxy.Fate{Landed: func(w proxy.Write) {
			// A second step's, so that the victim has stamped the workflow.
			if kindOf(w) == create && w.Status == http.StatusCreated && stepOf(w) == "two" {
				once()
			}
		}}
	}})
	rig.Await(t, "a pod creation by "+victim.Name(), func() bool { return len(struck) > 0 })
	return <-struck
}

// expectTakeOver judges a load during which the owner of some shards fell silent.
func expectTakeOver(t *testing.T, l *load, lost []int, at time.Time) {
	t.Helper()
	var touched, untouched []invariants.Wait
	for _, wait := range l.finish() {
		if slices.Contains(lost, l.shardOf(wait.Workflow)) {
			touched = append(touched, wait)
		} else {
			untouched = append(untouched, wait)
		}
	}
	if l.handedOver() == 0 {
		t.Error("no workflow was in flight when its owner fell silent")
	}
	expectWithin(t, "from the fault to each shard's first write under a new epoch", firstWrites(l, lost, at), takeOver)
	expectWithin(t, "on the lost shards", touched, takeOver+noPause)
	expectWithin(t, "on the other shards", untouched, noPause)
}

// firstWrites returns, for each lost shard that had work waiting, the wait for its successor's first write.
func firstWrites(l *load, lost []int, at time.Time) (waits []invariants.Wait) {
	for _, number := range lost {
		var first *invariants.Wait
		for _, name := range l.names {
			wf := l.Workflow(name)
			if l.shardOf(name) != number || wf.Created.After(at.Add(takeOver-noPause)) {
				continue
			}
			for _, term := range wf.Terms {
				// What the victim had sent already may land just after the fault. No lease ends that soon.
				if term.From.After(at.Add(noPause)) && (first == nil || term.From.Before(first.To)) {
					first = &invariants.Wait{Workflow: name, For: "a new owner", From: at, To: term.From}
				}
			}
		}
		if first != nil {
			waits = append(waits, *first)
		}
	}
	return waits
}

func TestKilledReplica(t *testing.T) {
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
			victim := fleet.Leader(t)
			if role == "follower" {
				victim = slices.DeleteFunc(fleet.Running(), func(r *rig.Replica) bool { return r == victim })[0]
			}
			lost := victim.Status().Working
			l := startLoad(t, ns, loadSpan, "")
			l.warmUp()
			expectTakeOver(t, l, lost, strike(t, victim, syscall.SIGKILL))
		})
	}
}

func TestFrozenReplica(t *testing.T) {
	const freeze = 25 * time.Second
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	victim := fleet.Leader(t)
	lost := victim.Status().Working
	l := startLoad(t, ns, freeze+8*time.Second, "") // Work goes on through the thaw.
	l.warmUp()
	at := strike(t, victim, syscall.SIGSTOP)
	time.Sleep(time.Until(at.Add(freeze)))
	rig.Check(t, victim.Signal(syscall.SIGCONT))
	thawed := time.Now()

	expectTakeOver(t, l, lost, at)
	if last := l.Workflow(l.names[len(l.names)-1]); last.Finished.Before(thawed) {
		t.Error("the load had ended before the thaw")
	}
	rig.Await(t, "the thawed replica to work again", func() bool { return len(victim.Status().Working) > 0 })
}

func TestJoinAndLeave(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	leaver := fleet.Leader(t)
	l := startLoad(t, ns, loadSpan, "sleep 0.5") // An empty step could end before its shard had moved.
	l.warmUp()
	joiner, err := fleet.Start(t.Context())
	rig.Check(t, err)
	rig.Await(t, "the new replica's share", fleet.Balanced)
	strike(t, leaver, syscall.SIGTERM)
	rig.Check(t, leaver.Wait())

	expectWithin(t, "while one joins and one leaves", l.finish(), noPause)
	if l.handedOver() == 0 {
		t.Error("no workflow was in flight when its shard moved")
	}
	if !slices.ContainsFunc(l.names, func(name string) bool { return writer(l.Workflow(name)) == joiner.Name() }) {
		t.Error("the new replica finished no workflow")
	}
}
