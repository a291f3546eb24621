package replica

import "time"

const (
	// maxStarting bounds the shards that fill their caches at once: each makes the API server scan every object.
	maxStarting = 16
	// drainLimit is how long a hand-over waits for passes in flight, while the
	// shard's other workflows wait for it. The fence makes it safe to abort them.
	drainLimit = 500 * time.Millisecond
)

// A stage is how far a term has come. They follow in this order.
type stage int

const (
	unowned stage = iota
	claiming
	claimed  // needs an epoch
	numbered // has one
	starting
	working
	draining
	aborting
	stopped
	releasing
)

// A slot is one shard, as one session sees it.
type slot struct {
	stage stage
	term  Term
	// claim is the revision of the latest claim of ours, and released that of the latest given up.
	claim, released int64
	// claimedFrom is the revision of the view on which a claim was last made.
	// Whoever won that, a newer view is on its way.
	claimedFrom int64
	abortAt     time.Time
	// retry paces claims, epochs and releases. Only getting to work resets its delay.
	retry attempt
}

// count returns how many shards are at a stage from first to last.
func (s *session) count(first, last stage) int {
	n := 0
	for i := range s.slots {
		if stage := s.slots[i].stage; first <= stage && stage <= last {
			n++
		}
	}
	return n
}

func (s *slot) markWorking() {
	if s.stage == starting {
		s.stage, s.retry.failures = working, 0
	}
}

func (s *slot) answered(now time.Time, a Answer, member string) {
	s.retry.inFlight = false
	if unplanned := a.Op == Work && s.stage < draining; a.Err != nil || unplanned {
		s.retry.backOff(now)
	}
	switch a.Op {
	case Claim:
		s.stage = unowned
		if a.Err != nil {
			s.claimedFrom = 0
		} else if a.Claim.Member == member {
			s.stage, s.claim = claimed, a.Claim.Revision
		}
	case TakeEpoch:
		if a.Err == nil {
			s.stage, s.term = numbered, a.Term
		}
	case Work:
		s.stage = stopped
	case Release:
		// If it failed, the view goes on showing the claim, and it is released again from there.
		s.stage, s.term = unowned, Term{}
		if a.Err == nil {
			s.released = s.claim
		}
	}
}

// advanceShard takes the shard's next step, if one is due.
func (m *Machine) advanceShard(shard int) {
	s := &m.session.slots[shard]
	s.term.Shard = shard
	view := m.session.view
	deposed := view.Revision >= s.claim && view.Claims[shard].Revision != s.claim
	keep := !deposed && m.mayKeep(shard)

	switch s.stage {
	case unowned:
		m.advanceUnowned(s)
	case claimed:
		if keep && m.begin(&s.retry) {
			m.request(Action{Op: TakeEpoch, Term: s.term})
		} else if !keep && !s.retry.inFlight {
			m.release(s)
		}
	case numbered:
		if !keep {
			m.release(s)
			break
		}
		s.stage = starting
		m.request(Action{Op: Work, Term: s.term, Revision: s.claim})
	case starting, working:
		if !keep {
			m.stop(s, deposed || s.stage == starting)
		}
	case draining:
		if deposed || m.reached(s.abortAt) {
			m.stop(s, true)
		}
	case stopped:
		m.release(s)
	}
}

func (m *Machine) advanceUnowned(s *slot) {
	view := m.session.view
	claim := view.Claims[s.term.Shard]
	ours := claim.Member == m.session.member
	if m.assigned(s.term.Shard) {
		free := claim.Revision == 0 || ours
		if free && view.Revision > s.claimedFrom && m.session.count(claiming, starting) < maxStarting && m.begin(&s.retry) {
			s.stage, s.claimedFrom = claiming, view.Revision
			m.request(Action{Op: Claim, Term: s.term})
		}
	} else if ours && claim.Revision > s.released && m.begin(&s.retry) {
		// A claim that seemed to fail has landed, or a release has not.
		s.claim = claim.Revision
		m.release(s)
	}
}

func (m *Machine) stop(s *slot, atOnce bool) {
	op := Abort
	s.stage = aborting
	if !atOnce {
		op, s.stage, s.abortAt = Drain, draining, m.now.Add(drainLimit)
		m.reached(s.abortAt)
	}
	m.decision.Actions = append(m.decision.Actions, Action{Op: op, Term: s.term})
}

func (m *Machine) release(s *slot) {
	s.stage = releasing
	m.request(Action{Op: Release, Term: s.term, Revision: s.claim})
}

// assigned reports whether the replica should own the shard. An assignment
// for another shard count means nothing to it.
func (m *Machine) assigned(shard int) bool {
	assignment := m.session.view.Assignment
	return !m.leaving && len(assignment) == m.shards && assignment[shard] == m.session.member
}

// mayKeep is like assigned, but lets shards run on while there is no assignment.
func (m *Machine) mayKeep(shard int) bool {
	return m.assigned(shard) || !m.leaving && m.session.view.Assignment == nil
}
