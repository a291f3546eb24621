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
	// Unsafe keeps its namespaces from Oarlock, even if they are hidden from Argo already.
	Unsafe []Wait
	// NotAdoptable keeps an adoption from beginning, and NotReturnable a return.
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
	s.Desire, s.Waits = desire, w.waitsForArgo(f)
	// These are empty until there is a survey, and nothing that depends on them happens until then.
	var againstAdopted, againstReturn, againstAdoption []Wait
	surveyed := f.Survey != nil
	if surveyed {
		// Argo went on until the filter hid the namespaces that are Adopting, so their locks are checked again.
		againstAdopted = w.obstacles(w.adopting, f.Survey.Locks, f.Survey.Unsafe)
		againstReturn = w.obstacles(w.toReturn, f.Survey.Locks, f.Survey.NotReturnable)
		againstAdoption = w.obstacles(w.toAdopt, f.Survey.Locks, slices.Concat(f.Survey.Unsafe, f.Survey.NotAdoptable))
		s.Waits = slices.Concat(s.Waits, againstAdopted, againstReturn, againstAdoption)
	}
	proved := surveyed && w.any(w.adopting) && f.Unproved == ""

	generation := s.Generation + 1
	switch {
	case w.any(w.calledOff):
		s.Sides = w.moved(w.calledOff, Side.beforeAdopting)
	case proved && len(againstAdopted) > 0:
		s.Sides = w.moved(w.adopting, Side.beforeAdopting)
	case proved:
		s.Sides, s.Adopted = w.moved(w.adopting, func(Side) Side { return Side{Phase: Oarlock} }), generation
	case surveyed && w.any(w.toReturn) && f.CannotTake == "" && len(againstReturn) == 0:
		s.Sides, s.HoldsLease = w.moved(w.toReturn, func(Side) Side { return Side{Returning, generation} }), false
	case surveyed && w.any(w.toAdopt) && len(againstAdoption) == 0:
		s.Sides = w.moved(w.toAdopt, func(side Side) Side { return Side{Adopting, side.Return} })
		s.AdoptingSince = f.Now.UTC().Truncate(time.Second)
	case f.Drained && w.any(w.returned):
		s.Sides = w.moved(w.returned, func(Side) Side { return Side{Phase: Argo} })
	default:
		return s
	}
	s.Generation = generation
	return s
}

func (w wish) waitsForArgo(f Facts) []Wait {
	needsNoFilter := w.sides.All(Argo) && f.CannotTake != ""
	switch {
	case w.any(w.toReturn) && f.CannotTake != "":
		return []Wait{{Cause: f.CannotTake}}
	case f.Unproved != "" && !needsNoFilter:
		return []Wait{{Cause: f.Unproved}}
	}
	return nil
}

// moved returns the Sides after some namespaces have changed theirs.
func (w wish) moved(which func(string) bool, to func(Side) Side) Sides {
	return w.sides.mapped(func(key string, side Side) Side {
		if which(key) {
			return to(side)
		}
		return side
	})
}

// obstacles returns the locks and those of the other waits that concern the namespaces which are moving.
func (w wish) obstacles(moving func(string) bool, uses []LockUse, others []Wait) []Wait {
	if !w.any(moving) {
		return nil
	}
	return slices.DeleteFunc(append(w.crossings(uses, moving), others...), func(o Wait) bool { return o.Namespace != "" && !moving(o.Namespace) })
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
