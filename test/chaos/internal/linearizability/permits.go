package linearizability

import (
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

// Permits is the history of one semaphore, as etcd and the steps themselves recorded it. Its rules are:
//
//   - A step starts only while its holder has a permit, or had one when etcd was wiped.
//   - A permit is not given back while its step runs.
//   - Those that have a permit, and those that run without one after a wipe, are together no more than the limit.
//
// What etcd recorded must be noted in etcd's own order.
type Permits struct {
	Limit int

	events []porcupine.Operation
	// stored counts the events of etcd's.
	stored int
}

type (
	// inTurn is an event that has a place in etcd's order.
	inTurn struct {
		turn  int
		event any
	}
	granted struct{ holder string }
	freed   struct{ holder string }
	entered struct{ holder string }
	left    struct{ holder string }
)

// The rows of a drawing.
const (
	ticketRow = iota
	stepRow
)

// Granted notes that a holder's permit was put in etcd, for the first time or after a wipe.
func (p *Permits) Granted(holder string, at Span) { p.store(granted{holder}, at) }

// Freed notes that it was taken out.
func (p *Permits) Freed(holder string, at Span) { p.store(freed{holder}, at) }

// Wiped notes that etcd lost its data.
func (p *Permits) Wiped(at Span) { p.store(wiped{}, at) }

// Entered notes that a holder's step has started.
func (p *Permits) Entered(holder string, at Span) {
	p.events = append(p.events, operation(stepRow, entered{holder}, at))
}

// Left notes that the step is about to end.
func (p *Permits) Left(holder string, at Span) {
	p.events = append(p.events, operation(stepRow, left{holder}, at))
}

func (p *Permits) store(event any, at Span) {
	p.events = append(p.events, operation(ticketRow, inTurn{p.stored, event}, at))
	p.stored++
}

// Check draws a history that breaks the rules in the given HTML file.
func (p *Permits) Check(drawing string) error {
	return check(func(s semaphore, event any) (semaphore, bool) {
		next, legal := s.after(event)
		return next, legal && len(next.holding.with(next.running.names()...).names()) <= p.Limit
	}, p.events, drawing)
}

// semaphore is the state of one.
type semaphore struct {
	turn int
	// forgotten held a permit when etcd was wiped, and have not been given it again.
	holding, forgotten, running set
}

func (s semaphore) after(event any) (next semaphore, legal bool) {
	next = s
	switch e := event.(type) {
	case inTurn:
		next, legal = s.after(e.event)
		next.turn++
		return next, legal && e.turn == s.turn
	case granted:
		next.holding, next.forgotten = s.holding.with(e.holder), s.forgotten.without(e.holder)
	case freed:
		next.holding = s.holding.without(e.holder)
		return next, !s.running.has(e.holder)
	case wiped:
		next.holding, next.forgotten = "", s.forgotten.with(s.holding.names()...)
	case entered:
		next.running = s.running.with(e.holder)
		return next, s.holding.has(e.holder) || s.forgotten.has(e.holder)
	case left:
		next.running, next.forgotten = s.running.without(e.holder), s.forgotten.without(e.holder)
		return next, s.running.has(e.holder)
	}
	return next, true
}

// A set is sorted names with spaces between them, so that states can be compared.
type set string

func (s set) names() []string { return strings.Fields(string(s)) }

func (s set) has(name string) bool { return slices.Contains(s.names(), name) }

func (s set) with(names ...string) set {
	all := append(s.names(), names...)
	slices.Sort(all)
	return set(strings.Join(slices.Compact(all), " "))
}

func (s set) without(name string) set {
	return set(strings.Join(slices.DeleteFunc(s.names(), func(other string) bool { return other == name }), " "))
}
