package simulation

import (
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/apimodel"
)

const (
	administrator = "administrator"
	// incidentSpacing is the most requests that pass between two incidents. A step takes about four.
	incidentSpacing = 8
	// handOver is longer than it takes for a silent replica to lose its shards.
	handOver = 5 * time.Second
)

// draw decides whether a fault hits a request or a watch event, and returns the fault or "".
func (w *world) draw(faults []Fault, victim string) Fault {
	if len(faults) == 0 || w.plan.MaxFaults == 0 || !w.chance(w.plan.Rate) {
		return ""
	}
	w.plan.MaxFaults--
	fault := pick(w.random, faults...)
	w.noteFault(fault, victim)
	return fault
}

func (w *world) noteFault(fault Fault, victim string) {
	w.Counts[string(fault)]++
	w.Trace.note(notable, "FAULT %s: %s", fault, victim)
	w.noteActivity(time.Now())
}

// troubleFor records that a fault will affect the replicas for the duration d, and returns d.
func (w *world) troubleFor(d time.Duration) time.Duration {
	if end := time.Now().Add(d); end.After(w.troubleEnds) {
		w.troubleEnds = end
		w.noteActivity(end)
	}
	return d
}

// recoveredAt returns when the replicas must be working normally on this workflow again, given the faults so far.
func (w *world) recoveredAt(wh *workflowHistory) time.Time {
	if w.desired.releasing || w.holdsUpShutdown(wh) {
		return time.Now().Add(recovery)
	}
	return w.troubleEnds.Add(recovery)
}

func (w *world) armIncident() { w.untilIncident = w.IntN(incidentSpacing) }

// strikeIncident counts a request. If the next incident is due, it hits the request's sender. The result is false if the
// request left just before the incident, and so is not affected by it.
func (w *world) strikeIncident(f *flight) (unsent bool) {
	if len(w.plan.Incidents) == 0 || !f.isWork() && !w.chance(3) {
		return true
	}
	w.untilIncident--
	if w.untilIncident >= 0 {
		return true
	}
	incident := w.plan.Incidents[0]
	w.plan.Incidents = w.plan.Incidents[1:]
	w.armIncident()
	w.noteFault(incident, f.name+" at "+f.what)
	w.troubleFor(0)
	// This wakes goroutines, so it must be an event of its own to keep the order fixed.
	w.after(0, func() { w.strikeServers(incident, f.process) })
	w.strikeReplica(incident, f.process)
	return w.chance(60)
}

// incidentLength draws how long an incident lasts. More often than not, that is long enough to lose a shard.
func (w *world) incidentLength() time.Duration {
	if w.chance(60) {
		return w.troubleFor(w.between(handOver, 2*handOver+time.Second))
	}
	return w.troubleFor(w.between(10*time.Millisecond, handOver))
}

func (w *world) strikeReplica(incident Fault, p *process) {
	switch incident {
	case crash:
		p.kill()
		w.afterUnlessOver(w.incidentLength(), func() { w.startReplica(p.replicaName) })
	case pause, stoppedClock:
		p.pausedUntil = time.Now().Add(w.incidentLength())
		if incident == stoppedClock {
			p.stopClock(p.pausedUntil)
		}
	case slowClock:
		p.etcd.cutUntil = time.Now().Add(w.incidentLength())
		p.stopClock(p.etcd.cutUntil)
	case cutFromAPI:
		p.api.cutUntil = time.Now().Add(w.incidentLength())
	case cutFromEtcd:
		p.etcd.cutUntil = time.Now().Add(w.incidentLength())
	}
}

func (p *process) stopClock(until time.Time) {
	p.clockStartsAt = until
	p.mislead(until)
}

// mislead records that the process's lease may end at this time without the process being able to know.
func (p *process) mislead(at time.Time) {
	if until := at.Add(leaseSeconds * time.Second); until.After(p.misledUntil) {
		p.misledUntil = until
	}
}

func (w *world) strikeServers(incident Fault, victim *process) {
	switch incident {
	case departure:
		if victim.ctx.Err() == nil {
			victim.quit()
			w.afterUnlessOver(w.incidentLength(), func() { w.startReplica(victim.replicaName) })
		}
	case arrival:
		w.startReplica("r" + strconv.Itoa(w.plan.Replicas+len(w.replicas)))
	case suspicion:
		for _, p := range w.replicas {
			if p != victim {
				p.gossip.lose(victim.name)
			}
		}
		w.revoke(pick(w.random, w.replicas...))
	case leaseLost:
		w.revoke(victim)
	case allLeasesLost:
		for _, p := range w.replicas {
			w.revoke(p)
		}
	case etcdOutage, etcdWiped:
		w.stopEtcd(incident)
	case reshard:
		w.reshard()
	case drain:
		w.drain(victim.replicaName)
	case release:
		w.release()
	case apiRestart:
		w.restartAPI()
	case epochsForgotten:
		for _, lease := range w.api.All(apimodel.Leases) {
			if strings.HasPrefix(lease.GetName(), shardLeases) {
				w.must(nil, w.api.Delete(administrator, apimodel.KeyOf(apimodel.Leases, lease), metav1.DeleteOptions{}))
			}
		}
		w.revoke(victim)
	}
}

func (w *world) revoke(p *process) {
	p.mislead(time.Now())
	w.etcd.Revoke(p.name)
}

// stopEtcd makes etcd unreachable for a while: for an etcdOutage, or for etcdWiped, which also loses its data. Leases do not
// run out meanwhile.
func (w *world) stopEtcd(incident Fault) {
	outage, wipe := w.incidentLength(), incident == etcdWiped
	if wipe {
		outage = w.between(time.Millisecond, outage)
		w.etcd.Wipe()
	}
	for _, p := range w.replicas {
		p.etcd.cutUntil = time.Now().Add(outage)
		if wipe {
			p.mislead(time.Now())
		}
	}
	for passed := outage; passed > 0; passed -= time.Second {
		w.afterUnlessOver(passed, w.etcd.Elect)
	}
}

func (w *world) restartAPI() {
	back := time.Now().Add(w.troubleFor(w.between(10*time.Millisecond, handOver)))
	w.api.Compact()
	for _, p := range w.replicas {
		p.api.cutUntil = back
	}
	for _, s := range w.streams {
		if s.endpoint == s.api {
			s.cut()
		}
	}
}
