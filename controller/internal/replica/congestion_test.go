package replica

import (
	"slices"
	"testing"
	"time"
)

func TestWorkersFollowTheTimeThatRenewalsTake(t *testing.T) {
	for name, c := range map[string]struct{ tookMs, want []int }{
		"quick renewals cut nothing":           {[]int{5, 100, 390}, []int{32, 32, 32}},
		"the slower the renewal, the more cut": {[]int{5, 1000, 500}, []int{32, 8, 4}},
		"a time-out leaves an eighth":          {[]int{3000, 3000}, []int{4, 4}},
		"they come back by doubling":           {[]int{3000, 5, 250, 5, 5}, []int{4, 8, 16, 32, 32}},
		"a distant API server gets them back":  {[]int{300, 500, 300}, []int{32, 16, 32}},
	} {
		var state Congestion
		var got []int
		for _, ms := range c.tookMs {
			state = state.After(time.Duration(ms)*time.Millisecond, false)
			got = append(got, state.Workers(32))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAnAPIServerThatIsAlwaysSlowCostsWorkersOnlyAtFirst(t *testing.T) {
	var state Congestion
	for range 90 * time.Second / argoRenewEvery {
		state = state.After(2*time.Second, false)
	}
	if got := state.Workers(32); got != 32 {
		t.Errorf("%d workers after 90 s", got)
	}
	if got := state.After(5*time.Millisecond, false).After(time.Second, false).Workers(32); got != 8 {
		t.Errorf("%d workers when the API server has recovered, and is then congested", got)
	}
}

func TestCongestionLeavesTwoWorkersAndAddsNone(t *testing.T) {
	state := Congestion{}.After(time.Minute, true)
	if got := []int{state.Workers(1), state.Workers(2), state.Workers(8)}; !slices.Equal(got, []int{1, 2, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestARefusedConnectionGivesNoWorkerBack(t *testing.T) {
	state := Congestion{}.After(3*time.Second, true).After(time.Millisecond, true)
	if got := state.Workers(32); got != 4 {
		t.Errorf("%d workers", got)
	}
}
