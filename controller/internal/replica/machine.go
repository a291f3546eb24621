package replica

import (
	"time"

	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/lease"
)

// retryBackoff paces a failed action. It is used without jitter, so that the same events always give the same decisions.
var retryBackoff = backoff.Exponential{First: 20 * time.Millisecond, Max: time.Second}

// A Machine holds one replica's view of who owns what, and decides what the replica does next.
type Machine struct {
	shards    int
	permitted bool // Oarlock holds Argo's leader Lease
	leaving   bool
	lostAt    map[string]time.Time // by gossip ID
	losses    losses
	loads     loads
	opening   attempt
	session   *session // nil between sessions

	// These last for one Step.
	now      time.Time
	decision Decision
}

// session is all that the Machine forgets when a session ends.
type session struct {
	member string
	view   lease.View
	shards []shardState
	// unanswered counts the actions in flight.
	unanswered int
	closing    bool
	// ready is set once the replica has first worked all the shards that it is assigned.
	ready bool

	announcing, publishing attempt
	announced              bool
	// publishedFrom is the revision of the view from which the last assignment was published.
	publishedFrom int64
}

// A Decision is the outcome of a Step.
type Decision struct {
	Actions []Action
	// WakeAt, unless zero, is when to send a Tick if nothing else has happened.
	WakeAt time.Time
	// Done means that the replica has left, and nothing is in flight.
	Done bool
}

// NewMachine returns a Machine for an installation with that many shards.
func NewMachine(shards int) *Machine {
	return &Machine{shards: shards, losses: losses{}, loads: loads{}}
}

// Step takes in one event, and returns what to do next.
func (m *Machine) Step(now time.Time, event Event) Decision {
	m.now, m.decision = now, Decision{}
	m.apply(event)
	if s := m.session; s != nil && s.closing && s.unanswered == 0 {
		m.session = nil
	}
	switch {
	case m.session != nil:
		m.advanceSession()
	case m.leaving:
		m.decision.Done = !m.opening.inFlight
	case m.permitted && m.begin(&m.opening):
		m.decision.Actions = append(m.decision.Actions, Action{Op: Open})
	}
	return m.decision
}

func (m *Machine) apply(event Event) {
	switch e := event.(type) {
	case Answer:
		m.answered(e)
	case Viewed:
		m.losses.see(m.session.view, e.View, m.now)
		m.session.view = e.View
	case Lost:
		m.close()
	case Working:
		m.session.shards[e.Shard].markWorking()
	case Permitted:
		m.permitted = e.Held
	case Gossiped:
		m.lostAt = e.LostAt
		m.loads.hear(e.HeavyShards, m.now)
	case Leave:
		m.leaving = true
	}
}

func (m *Machine) answered(a Answer) {
	if a.Op == Open {
		m.opening.finish(m.now, a.Err)
		if a.Err == nil {
			m.session = &session{member: a.Member, shards: make([]shardState, m.shards)}
		}
		return
	}
	s := m.session
	s.unanswered--
	switch a.Op {
	case Close:
	case Announce:
		s.announcing.finish(m.now, a.Err)
		s.announced = a.Err == nil
	case Publish:
		s.publishing.finish(m.now, a.Err)
		if a.Err != nil {
			s.publishedFrom = 0
		}
	default:
		s.shards[a.Term.Shard].answered(m.now, a, s.member)
	}
}

func (m *Machine) advanceSession() {
	s := m.session
	if !m.permitted || m.leaving && s.count(claiming, givingUp) == 0 {
		m.close()
	}
	if s.closing {
		return
	}
	if m.leaving && !s.announced && m.begin(&s.announcing) {
		m.request(Action{Op: Announce})
	}
	if s.view.Leader().ID == s.member {
		m.lead()
	}
	for shard := range s.shards {
		m.advanceShard(shard)
	}
	s.ready = s.ready || m.worksItsShare()
}

func (m *Machine) close() {
	if !m.session.closing {
		m.session.closing = true
		m.request(Action{Op: Close})
	}
}

// request adds an action to the decision, and counts it as in flight until its Answer comes.
func (m *Machine) request(action Action) {
	m.session.unanswered++
	m.decision.Actions = append(m.decision.Actions, action)
}

// reached reports whether a time has come, and if not asks to be woken then.
func (m *Machine) reached(at time.Time) bool {
	if !m.now.Before(at) {
		return true
	}
	if m.decision.WakeAt.IsZero() || at.Before(m.decision.WakeAt) {
		m.decision.WakeAt = at
	}
	return false
}

// begin reports whether the attempt may be made now, and if so marks it as in flight.
func (m *Machine) begin(a *attempt) bool {
	if a.inFlight || !m.reached(a.notBefore) {
		return false
	}
	a.inFlight = true
	return true
}

// An attempt paces an action that is made one at a time, and may fail.
type attempt struct {
	inFlight  bool
	failures  int
	notBefore time.Time
}

func (a *attempt) finish(now time.Time, err error) {
	a.inFlight = false
	if err == nil {
		a.failures = 0
		return
	}
	a.backOff(now)
}

func (a *attempt) backOff(now time.Time) {
	a.failures++
	a.notBefore = now.Add(retryBackoff.Delay(a.failures))
}
