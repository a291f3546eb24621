package simulation

import (
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

const (
	administrator = "administrator"
	// incidentSpacing is the most requests that pass between two incidents. A step takes about four.
	incidentSpacing = 8
	// handOver is longer than it takes to lose a shard.
	handOver = 5 * time.Second
)

// draw returns the fault, if any, that strikes a request or a watch's event.
func (w *world) draw(faults []Fault, victim string) Fault {
	if len(faults) == 0 || w.plan.Budget == 0 || !w.chance(w.plan.Rate) {
		return ""
	}
	w.plan.Budget--
	fault := pick(w.dice, faults...)
	w.noteFault(fault, victim)
	return fault
}

func (w *world) noteFault(fault Fault, victim string) {
	w.Counts[string(fault)]++
	w.Trace.note(notable, "FAULT %s: %s", fault, victim)
	w.stir(time.Now())
}

// troubleFor notes that a fault of the replicas lasts for so long, and returns that.
func (w *world) troubleFor(d time.Duration) time.Duration {
	if end := time.Now().Add(d); end.After(w.troubleEnds) {
		w.troubleEnds = end
		w.stir(end)
	}
	return d
}

// calmAt returns when the replicas will have recovered from the faults so far, as far as one workflow is concerned.
func (w *world) calmAt(s *story) time.Time {
	if w.orders.releasing || w.holdsUpHalt(s) {
		return time.Now().Add(recovery)
	}
	return w.troubleEnds.Add(recovery)
}

func (w *world) armIncident() { w.untilIncident = w.IntN(incidentSpacing) }

// strikeIncident counts a request, and lets the next incident strike its sender if that is due.
// It returns false if the request left just before.
func (w *world) strikeIncident(f *flight) (unsent bool) {
	if len(w.plan.Incidents) == 0 || !f.isWork() && !w.chance(3) {
		return true
	}
	if w.untilIncident--; w.untilIncident >= 0 {
		return true
	}
	incident := w.plan.Incidents[0]
	w.plan.Incidents = w.plan.Incidents[1:]
	w.armIncident()
	w.noteFault(incident, f.name+" at "+f.what)
	w.troubleFor(0)
	// Waking a goroutine is a step of its own.
	w.after(0, func() { w.strikeServers(incident, f.process) })
	w.strikeReplica(incident, f.process)
	return w.chance(60)
}

// spell is how long an incident lasts: as often as not, long enough to lose a shard.
func (w *world) spell() time.Duration {
	if w.chance(60) {
		return w.troubleFor(w.between(handOver, 2*handOver+time.Second))
	}
	return w.troubleFor(w.between(10*time.Millisecond, handOver))
}

func (w *world) strikeReplica(incident Fault, p *process) {
	switch incident {
	case crash:
		p.kill()
		w.unlessOver(w.spell(), func() { w.startReplica(p.slot) })
	case pause, stoppedClock:
		p.pausedUntil = time.Now().Add(w.spell())
		if incident == stoppedClock {
			p.stopClock(p.pausedUntil)
		}
	case slowClock:
		p.etcd.cutUntil = time.Now().Add(w.spell())
		p.stopClock(p.etcd.cutUntil)
	case cutFromAPI:
		p.api.cutUntil = time.Now().Add(w.spell())
	case cutFromEtcd:
		p.etcd.cutUntil = time.Now().Add(w.spell())
	}
}

func (p *process) stopClock(until time.Time) {
	p.clockStartsAt = until
	p.mislead(until)
}

// mislead notes that the process cannot know, at a time, that its lease has ended.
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
			w.unlessOver(w.spell(), func() { w.startReplica(victim.slot) })
		}
	case arrival:
		w.startReplica("r" + strconv.Itoa(w.plan.Replicas+len(w.replicas)))
	case suspicion:
		for _, p := range w.replicas {
			if p != victim {
				p.gossip.lose(victim.name)
			}
		}
		w.revoke(pick(w.dice, w.replicas...))
	case leaseLost:
		w.revoke(victim)
	case allLeasesLost:
		for _, p := range w.replicas {
			w.revoke(p)
		}
	case etcdOutage, etcdWiped:
		w.stopEtcd(incident == etcdWiped)
	case reshard:
		w.reshard()
	case drain:
		w.drain(victim.slot)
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

// stopEtcd takes etcd away for a while. Leases do not run out meanwhile.
func (w *world) stopEtcd(wipe bool) {
	outage := w.spell()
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
		w.unlessOver(passed, w.etcd.Elect)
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
