package replica

import "time"

const (
	// maxStarting bounds the shards that fill their caches at once: each makes the API server scan every object.
	maxStarting = 16
	// windDownLimit is how long a hand-over waits for reconciles in flight, while the
	// shard's other workflows wait for it. The fence makes it safe to abort them.
	windDownLimit = 500 * time.Millisecond
)

// A stage is how far a term has come. They follow in this order.
type stage int

const (
	unowned stage = iota
	claiming
	claimed // needs an epoch
	hasEpoch
	starting
	working
	windingDown
	aborting
	stopped
	givingUp
)

// A shardState is one shard, as one session sees it.
type shardState struct {
	stage stage
	term  TermID
	// claim is the etcd revision of our latest claim, and givenUp that of the latest one that we deleted.
	claim, givenUp int64
	// claimedFrom is the revision of the view on which we last tried to claim the shard. Whoever won,
	// a newer view will show it, so there is no need to try again before then.
	claimedFrom int64
	abortAt     time.Time
	// retry paces Claim, TakeEpoch and GiveUp. Only getting to work resets its delay.
	retry attempt
}

// count returns how many shards are at a stage from first to last.
func (s *session) count(first, last stage) int {
	n := 0
	for i := range s.shards {
		if stage := s.shards[i].stage; first <= stage && stage <= last {
			n++
		}
	}
	return n
}

func (s *shardState) markWorking() {
	if s.stage == starting {
		s.stage, s.retry.failures = working, 0
	}
}

func (s *shardState) answered(now time.Time, a Answer, member string) {
	s.retry.inFlight = false
	unplanned := a.Op == Work && s.stage < windingDown
	if a.Err != nil || unplanned {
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
			s.stage, s.term = hasEpoch, a.Term
		}
	case Work:
		s.stage = stopped
	case GiveUp:
		// If it failed, the view goes on showing the claim, and advanceUnowned gives it up again.
		s.stage, s.term = unowned, TermID{}
		if a.Err == nil {
			s.givenUp = s.claim
		}
	}
}

// advanceShard takes the shard's next step, if one is due.
func (m *Machine) advanceShard(shard int) {
	s := &m.session.shards[shard]
	s.term.Shard = shard
	view := m.session.view
	// The view is new enough to show our claim, and does not.
	deposed := view.Revision >= s.claim && view.Claims[shard].Revision != s.claim
	keep := !deposed && m.mayKeep(shard)

	switch s.stage {
	case unowned:
		m.advanceUnowned(s)
	case claimed:
		if keep && m.begin(&s.retry) {
			m.request(Action{Op: TakeEpoch, Term: s.term})
		} else if !keep && !s.retry.inFlight {
			m.giveUp(s)
		}
	case hasEpoch:
		if !keep {
			m.giveUp(s)
			break
		}
		s.stage = starting
		m.request(Action{Op: Work, Term: s.term, Revision: s.claim})
	case starting, working:
		// A shard that is still starting has nothing in flight to wait for.
		if deposed || !keep && s.stage == starting {
			m.abort(s)
		} else if !keep {
			m.windDown(s)
		}
	case windingDown:
		if deposed || m.reached(s.abortAt) {
			m.abort(s)
		}
	case stopped:
		m.giveUp(s)
	}
}

func (m *Machine) advanceUnowned(s *shardState) {
	view := m.session.view
	claim := view.Claims[s.term.Shard]
	ours := claim.Member == m.session.member
	if m.assigned(s.term.Shard) {
		free := claim.Revision == 0 || ours
		if free && view.Revision > s.claimedFrom && m.session.count(claiming, starting) < maxStarting && m.begin(&s.retry) {
			s.stage, s.claimedFrom = claiming, view.Revision
			m.request(Action{Op: Claim, Term: s.term})
		}
	} else if ours && claim.Revision > s.givenUp && m.begin(&s.retry) {
		// A claim that seemed to fail has landed, or giving it up has not.
		s.claim = claim.Revision
		m.giveUp(s)
	}
}

// windDown lets the shard's reconciles finish, and asks to be woken when they have had long enough.
func (m *Machine) windDown(s *shardState) {
	s.stage, s.abortAt = windingDown, m.now.Add(windDownLimit)
	m.reached(s.abortAt)
	m.decision.Actions = append(m.decision.Actions, Action{Op: WindDown, Term: s.term})
}

func (m *Machine) abort(s *shardState) {
	s.stage = aborting
	m.decision.Actions = append(m.decision.Actions, Action{Op: Abort, Term: s.term})
}

func (m *Machine) giveUp(s *shardState) {
	s.stage = givingUp
	m.request(Action{Op: GiveUp, Term: s.term, Revision: s.claim})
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
