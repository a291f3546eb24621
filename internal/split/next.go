package split

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A LockUse says that an object names a lock of another namespace.
type LockUse struct {
	// Lock is the lock's name, and Home its namespace.
	Lock, Home string
	// User is the object, and Namespace its namespace.
	User, Namespace string
}

// Facts are what has been seen of the cluster since the State was read.
type Facts struct {
	Now time.Time
	// Unproved says why Argo's controller may not be following ForArgo. It is empty if every pod that could run it is.
	Unproved string
	// CannotTake says why Argo could not be given a namespace. It is empty if a controller with a filter is meant to run.
	CannotTake string
	// Drained says that Oarlock has nothing left in the namespaces that are Returning.
	Drained bool
	// Survey is nil unless NeedsSurvey asked for it. It must have been made after Unproved was found.
	Survey *Survey
}

// A Survey is what has been read of the workflows, templates and CronWorkflows.
type Survey struct {
	Locks []LockUse
	// Unsafe says why no namespace may be adopted, or is empty.
	Unsafe string
	// NotAdoptable keeps its namespaces from Oarlock, and NotReturnable from Argo.
	NotAdoptable, NotReturnable []Wait
}

// wish is one State seen against one Desire.
type wish struct {
	// sides has a key for every namespace that either of them names.
	sides  Sides
	desire Desire
}

func (s *State) against(desire Desire) wish {
	sides := maps.Clone(s.Sides)
	for _, name := range desire.names() {
		sides[name] = s.Sides.Of(name)
	}
	return wish{sides, desire}
}

func (w wish) phase(namespace string) Phase { return w.sides.Of(namespace).Phase }

func (w wish) toAdopt(namespace string) bool {
	return w.desire.Wants(namespace) && (w.phase(namespace) == Argo || w.phase(namespace) == Returning)
}

func (w wish) toReturn(namespace string) bool {
	return !w.desire.Wants(namespace) && w.phase(namespace) == Oarlock
}

func (w wish) adopting(namespace string) bool { return w.phase(namespace) == Adopting }

func (w wish) calledOff(namespace string) bool {
	return w.adopting(namespace) && !w.desire.Wants(namespace)
}

func (w wish) returned(namespace string) bool {
	return w.phase(namespace) == Returning && !w.desire.Wants(namespace)
}

func (w wish) any(holds func(namespace string) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(w.sides)), holds)
}

// NeedsSurvey reports whether Next could begin or end a move if it had a Survey.
func (s *State) NeedsSurvey(desire Desire, f Facts) bool {
	w := s.against(desire)
	return w.any(w.toAdopt) || w.any(w.toReturn) && f.CannotTake == "" || w.any(w.adopting) && f.Unproved == ""
}

// Settled reports whether every namespace is where it is wanted.
func (s *State) Settled(desire Desire) bool {
	w := s.against(desire)
	return !w.any(w.toAdopt) && !w.any(w.toReturn) && !w.any(w.adopting) && !w.any(w.returned)
}

// Next returns the State after at most one change of Sides, with what that waits for.
// Namespaces that are asked for together move together, since locks may tie them.
func Next(s State, desire Desire, f Facts) State {
	w := s.against(desire)
	s.Desire, s.Waits = desire, nil
	// An Argo that has every namespace needs no filter.
	if f.Unproved != "" && (!s.Sides.All(Argo) || f.CannotTake == "") {
		s.Waits = []Wait{{Cause: f.Unproved}}
	}
	change := func(which func(string) bool, to func(Side) Side) {
		s.Generation++
		s.Sides = w.sides.mapped(func(key string, side Side) Side {
			if which(key) {
				return to(side)
			}
			return side
		})
	}
	// blocked adds what keeps some namespaces from moving to the waits, and reports whether there is any.
	blocked := func(moving func(string) bool, obstacles []Wait) bool {
		found := append(w.crossings(f.Survey.Locks, moving), obstacles...)
		found = slices.DeleteFunc(found, func(o Wait) bool { return o.Namespace != "" && !moving(o.Namespace) })
		s.Waits = append(s.Waits, found...)
		return len(found) > 0
	}
	if w.any(w.toReturn) && f.CannotTake != "" {
		s.Waits = []Wait{{Cause: f.CannotTake}}
	}

	surveyed := f.Survey != nil
	var unsafe []Wait
	if surveyed && f.Survey.Unsafe != "" {
		unsafe = []Wait{{Cause: f.Survey.Unsafe, Refused: true}}
	}
	switch {
	case w.any(w.calledOff):
		change(w.calledOff, Side.beforeAdopting)
	case surveyed && w.any(w.adopting) && f.Unproved == "":
		// Argo went on until the filter hid these namespaces, so their locks are checked again.
		if blocked(w.adopting, unsafe) {
			change(w.adopting, Side.beforeAdopting)
			break
		}
		change(w.adopting, func(Side) Side { return Side{Phase: Oarlock} })
		s.Adopted = s.Generation
	case surveyed && w.any(w.toReturn) && f.CannotTake == "" && !blocked(w.toReturn, f.Survey.NotReturnable):
		change(w.toReturn, func(Side) Side { return Side{Returning, s.Generation} })
		s.HoldsLease = false
	case surveyed && w.any(w.toAdopt) && !blocked(w.toAdopt, append(unsafe, f.Survey.NotAdoptable...)):
		change(w.toAdopt, func(side Side) Side { return Side{Adopting, side.Return} })
		s.AdoptingSince = f.Now.UTC().Truncate(time.Second)
	case f.Drained && w.any(w.returned):
		change(w.returned, func(Side) Side { return Side{Phase: Argo} })
	}
	return s
}

// crossings refuses each lock that the Desire would put on one side and a user of it on the other, if one of them is moving.
func (w wish) crossings(uses []LockUse, moving func(string) bool) (refusals []Wait) {
	seen := map[[2]string]bool{}
	for _, use := range uses {
		pair := [2]string{use.Lock, use.Namespace}
		if seen[pair] || w.desire.Wants(use.Home) == w.desire.Wants(use.Namespace) || !moving(use.Home) && !moving(use.Namespace) {
			continue
		}
		seen[pair] = true
		refusals = append(refusals, Wait{Refused: true, Cause: fmt.Sprintf(
			"lock %s could have holders under both controllers, since %s uses it: move namespaces %s and %s together",
			use.Lock, use.User, use.Home, use.Namespace)})
	}
	return refusals
}

// Released returns the State in which Argo has every namespace. It is for a hand-back that has left nothing of Oarlock's.
func (s State) Released() State {
	if !s.Sides.All(Argo) {
		s.Generation++
	}
	s.Sides, s.HoldsLease, s.Desire, s.Waits, s.Begun = Sides{Others: {Phase: Argo}}, false, "", nil, 0
	return s
}
