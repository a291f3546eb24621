package split

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func allArgo() State { return State{Sides: Sides{Others: {Phase: Argo}}} }

// settle takes every step that the facts allow.
func settle(s State, desire Desire, f Facts) State {
	for range 10 {
		s = Next(s, desire, f)
	}
	return s
}

func TestDesiresAreEditedByName(t *testing.T) {
	for _, c := range []struct {
		from       Desire
		wanted     bool
		namespaces string
		want       Desire
	}{
		{"", true, "b a", "a b"},
		{"a b", false, "a c", "b"},
		{"a", true, "*", "*"},
		{"*", false, "a", "* -a"},
		{"* -a -b", true, "a", "* -b"},
		{"* -a", false, "*", ""},
		{"b  a a", true, "", "a b"},
	} {
		if got := c.from.With(c.wanted, strings.Fields(c.namespaces)...); got != c.want {
			t.Errorf("%q with %q wanted %t is %q, want %q", c.from, c.namespaces, c.wanted, got, c.want)
		}
	}
}

func TestANamespaceIsTakenOnlyOnceItIsProvedHidden(t *testing.T) {
	s := settle(allArgo(), "a", Facts{Unproved: "no filter", Survey: &Survey{}})
	if s.ForOarlock().Of("a").Phase != Argo || s.ForArgo().Of("a").Phase != Oarlock || len(s.Waits) != 1 {
		t.Fatalf("without proof: %+v", s)
	}
	s = settle(s, "a", Facts{Survey: &Survey{}})
	if s.Sides.Of("a").Phase != Oarlock || s.Sides.Of("b").Phase != Argo || s.Adopted != s.Generation || !s.Settled("a") {
		t.Fatalf("with proof: %+v", s)
	}
}

func TestASplitThatWouldDivideALockIsRefused(t *testing.T) {
	tied := Facts{Survey: &Survey{Locks: []LockUse{{Lock: "shared/Mutex/gpu", Home: "shared", User: "Workflow/a/train", Namespace: "a"}}}}
	expectRefusal := func(from State, desire Desire, want Sides) {
		t.Helper()
		s := settle(from, desire, tied)
		if !maps.Equal(s.Sides, want) || len(s.Waits) != 1 || !s.Waits[0].Refused || !strings.Contains(s.Waits[0].Cause, "shared/Mutex/gpu") {
			t.Errorf("for %q: %+v", desire, s)
		}
	}
	for _, desire := range []Desire{"a", "shared", "a b", "* -a"} {
		expectRefusal(allArgo(), desire, allArgo().Sides)
	}
	// The lock came into use while Argo was still running the namespace.
	expectRefusal(Next(allArgo(), "a", Facts{Survey: &Survey{}}), "a", allArgo().Sides)

	both := settle(allArgo(), "a shared", tied)
	if len(both.Sides.In(Oarlock)) != 2 {
		t.Fatalf("together: %+v", both)
	}
	expectRefusal(both, "a", both.Sides)
	if s := settle(allArgo(), "b", tied); s.Sides.Of("b").Phase != Oarlock {
		t.Errorf("another namespace: %+v", s)
	}
}

func TestOarlockGrantsOnlyItsOwnLocks(t *testing.T) {
	sides := Sides{Others: {Phase: Argo}, "ours": {Phase: Oarlock}, "early": {Returning, 3}, "twin": {Returning, 3}, "late": {Returning, 5}}
	for pair, want := range map[[2]string]bool{
		{"ours", "ours"}: true, {"early", "ours"}: true, {"early", "early"}: true, {"twin", "early"}: true,
		{"ours", "theirs"}: false, {"ours", "early"}: false, {"late", "early"}: false,
	} {
		if sides.OarlockGrants(pair[0], pair[1]) != want {
			t.Errorf("to %s, a lock of %s: want %t", pair[0], pair[1], want)
		}
	}
	if !Sides(nil).OarlockGrants("a", "b") {
		t.Error("an installation with no split grants every lock")
	}
}

// The filter follows late, and the user changes their mind at any time.
func TestNoNamespaceIsEverBothControllers(t *testing.T) {
	names := []string{"a", "b", "c", "unnamed"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, desire := allArgo(), Desire("")
		filter := s.ForArgo()
		for range 60 {
			switch random.IntN(4) {
			case 0:
				desire = desire.With(random.IntN(2) == 0, []string{"a", "b", "c", Others}[random.IntN(4)])
			case 1:
				filter = s.ForArgo()
			}
			f := Facts{Drained: random.IntN(3) == 0}
			if filter.Digest() != s.ForArgo().Digest() {
				f.Unproved = "behind"
			}
			if s.NeedsSurvey(desire, f) {
				f.Survey = &Survey{}
			}
			before := s.ForOarlock()
			s = Next(s, desire, f)
			for _, name := range names {
				if fault := judge(before.Of(name).Phase, s.ForOarlock().Of(name).Phase, filter.Of(name).Phase, f.Drained); fault != "" {
					t.Fatalf("seed %d: in %s, %s", seed, name, fault)
				}
			}
		}
		s = settle(s, desire, Facts{Drained: true, Survey: &Survey{}})
		misplaced := func(name string) bool { return (s.Sides.Of(name).Phase == Oarlock) != desire.Wants(name) }
		if slices.ContainsFunc(names, misplaced) || !s.Settled(desire) {
			t.Fatalf("seed %d: %q came to %v", seed, desire, s.Sides)
		}
	}
}

// judge takes a namespace's phases: to Oarlock before and after a step, and to Argo.
func judge(was, ours, theirs Phase, drained bool) (fault string) {
	switch {
	case ours == Oarlock && theirs != Oarlock, ours == Returning && theirs == Argo:
		return "both controllers act"
	case ours == Argo && was == Oarlock, ours == Argo && was == Returning && !drained:
		return "Oarlock has dropped its workflows"
	}
	return ""
}
