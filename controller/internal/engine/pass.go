package engine

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// pass is one Step in progress.
type pass struct {
	*Run
	now time.Time
	// stamp is now as the API server would store it.
	stamp metav1.Time
	facts Facts
	out   Decision

	// The graph as the Step began.
	firstVersion, firstLen, firstBytes int

	meter   expr.Meter
	asked   map[Need]bool
	offered map[string]bool
	// quiet lists the Pod nodes whose news is not yet worth a write of its own.
	quiet []string
	// tooDeep counts the calls that have met maxDepth.
	tooDeep int
	// forceSlot lets one node past a limit whose slots nothing will ever free.
	forceSlot bool

	walk
}

// walk is what one walk over the calls has found, besides the Decision's waits.
type walk struct {
	// cause is the first lasting wait, for the workflow's message.
	cause string
	// shared lists the waits given to waitOnce.
	shared []Wait
	// held has a wait for each limit that keeps a node from starting.
	held []Wait
	// starting says that some node's turn has come to get a pod.
	starting bool

	wishes
}

func (r *Run) newPass(now time.Time, facts Facts) *pass {
	return &pass{
		Run: r, now: now, stamp: wholeSeconds(now), facts: facts,
		firstVersion: r.graph.Version(), firstLen: r.graph.Len(), firstBytes: r.graph.Bytes(),
		meter: expr.Meter{Limit: maxWork}, asked: map[Need]bool{}, offered: map[string]bool{},
	}
}

func (p *pass) finished() bool { return p.wf.Status.Phase.Finished() }

func (p *pass) changed() bool { return p.out.Changed || p.graph.Version() != p.firstVersion }

// ask returns the answer to a request, or else asks for it. A failure that may pass is waited on.
func (p *pass) ask(r Request) (Answer, bool) {
	answer, ok := p.facts.Answer(r.Need)
	switch {
	case !ok:
		if !p.asked[r.Need] {
			p.asked[r.Need] = true
			p.out.Needs = append(p.out.Needs, r)
		}
		return Answer{}, false
	case answer.Err != "" && !answer.Permanent:
		w := Wait{Kind: WaitAPI, Cause: r.String() + ": " + answer.Err, Until: "the request succeeds; it is tried again"}
		p.waitOnce(w)
		p.explain("Waiting on " + w.Cause)
		return answer, false
	}
	return answer, true
}

func (p *pass) wait(w Wait) { p.out.Waits = append(p.out.Waits, w) }

// waitOnce is wait for what many nodes may run into.
func (p *pass) waitOnce(w Wait) {
	if !slices.Contains(p.shared, w) {
		p.shared = append(p.shared, w)
		p.wait(w)
	}
}

// explain offers the cause of a lasting wait as the workflow's message.
func (p *pass) explain(cause string) {
	if p.cause == "" {
		p.cause = cause
	}
}

// due reports whether the time has come, and otherwise asks to be woken then.
func (p *pass) due(t time.Time) bool {
	if !p.now.Before(t) {
		return true
	}
	p.wakeAt(t)
	return false
}

func (p *pass) wakeAt(t time.Time) {
	if p.out.WakeAt.IsZero() || t.Before(p.out.WakeAt) {
		p.out.WakeAt = t
	}
}

// decide brings the status up to date with the nodes, and returns the Step's result.
func (p *pass) decide() Decision {
	p.recordPermits()
	if p.finished() {
		p.out = Decision{Changed: true, Events: p.out.Events, Stuck: p.out.Stuck}
	} else {
		p.out.Start = slices.DeleteFunc(p.out.Start, func(s Start) bool { return !p.graph.Get(s.NodeID).AwaitsPod() })
		p.recordQuietNews()
		p.listPodWaits()
		p.out.Waits = append(p.out.Waits, p.held...)
		p.showCause()
	}
	changes := p.graph.Flush()
	p.measure(changes)
	if p.out.Changed = p.changed(); !p.out.Changed {
		return p.out
	}
	for _, change := range changes {
		if change.After.Phase.Finished() {
			delete(p.watches, change.After.ID)
		}
		p.announceNode(change)
	}
	if p.finished() {
		p.graph.SumDownstream()
		p.graph.Flush()
		p.announceEnd()
	}
	p.summarize()
	return p.out
}
