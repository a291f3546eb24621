package waitfor

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
)

// lockOf takes a letter for a mutex, a letter and its limit for a semaphore, and P and a limit for parallelism.
func lockOf(name string) permit.Lock {
	switch {
	case name[0] == 'P':
		return permit.NewLock("", permit.Parallelism, name)
	case name[len(name)-1] <= '9':
		return permit.NewLock("ns", permit.Semaphore, name)
	}
	return permit.NewLock("ns", permit.Mutex, name)
}

func limitOf(lock permit.Lock) int {
	if lock.IsMutex() {
		return 1
	}
	return int(lock[len(lock)-1] - '0')
}

// parse reads workflows that are separated by semicolons. In each, "x" holds a lock, "x@n" holds it at the node n,
// "?x+y" waits for two at once, and "?x@n" waits within n.
func parse(text string) (workflows []Workflow) {
	for part := range strings.SplitSeq(text, ";") {
		var wf Workflow
		for _, word := range strings.Fields(part) {
			word, node, _ := strings.Cut(word, "@")
			names, waits := strings.CutPrefix(word, "?")
			if !waits {
				if word[0] == 'P' {
					node = permit.Admission
				}
				wf.Held = append(wf.Held, permit.Permit{Holder: node, Lock: lockOf(word)})
				continue
			}
			wait := Wait{Within: strings.Fields(node)}
			for name := range strings.SplitSeq(names, "+") {
				wait.Locks = append(wait.Locks, lockOf(name))
			}
			wf.Waits = append(wf.Waits, wait)
		}
		workflows = append(workflows, wf)
	}
	return workflows
}

// verdicts has a character for each workflow: D if it is in a deadlock, b if it is behind one, and otherwise a dot.
func verdicts(g *Graph, workflows []Workflow) string {
	text := []byte(strings.Repeat(".", len(workflows)))
	for i, wf := range workflows {
		for _, wait := range wf.Waits {
			if slices.ContainsFunc(wait.Locks, func(l permit.Lock) bool { return g.Blocking(i, l) != nil }) {
				text[i] = 'b'
			}
		}
	}
	for _, d := range g.Deadlocks() {
		for _, i := range d.Workflows {
			text[i] = 'D'
		}
	}
	return string(text)
}

func TestWhoIsInADeadlockAndWhoBehindOne(t *testing.T) {
	for _, c := range []struct{ name, state, want string }{
		{"a queue", "x; ?x; ?x", "..."},
		{"a chain", "z; y ?z; x ?y; ?x", "...."},
		{"two workflows", "x ?y; y ?x; ?x; z ?y; ?z; w; ?w", "DDbbb.."},
		{"its own lock", "x ?x; ?x", "Db"},
		{"a step within the holder", "x@n ?x@n", "D"},
		{"a step beside the holder", "x@n ?x", "."},
		{"steps beside the holders", "x@n ?y; y@n ?x", ".."},
		{"a semaphore with a holder that can end", "s2 ?y; y ?s2; s2", "..."},
		{"a semaphore with a free permit", "s2 ?y; y ?s2", ".."},
		{"a semaphore whose holders all wait", "s2 ?y; y ?s2; s2 ?y", "DDD"},
		{"a lowered limit", "s1 ?y; y ?s1; s1", "DD."},
		{"a closed or unknown limit", "s0 ?s0", "."},
		{"a cycle that another deadlock keeps stuck", "x ?x; s2 ?x; s2 ?s2", "Dbb"},
		{"one of several locks", "x ?y+z; y ?x", "DD"},
		{"a permit that is set aside", "?z; x ?x; ?x+z; ?z; w ?z", ".Dbb."},
		{"a permit that is left after that", "x ?x; ?s2+x; ?s2+x; ?s2", "Dbb."},
		{"parallelism", "P2 x ?y; P2 y ?x; ?P2", "DDb"},
		{"parallelism with a holder that can end", "P2 x ?x; P2; ?P2", "D.."},
		{"a retried workflow whose pod lingers", "x ?P1; P1 ?x", ".."},
	} {
		workflows := parse(c.state)
		if got := verdicts(New(workflows, limitOf), workflows); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAChainLeadsToItsEnd(t *testing.T) {
	for _, c := range []struct {
		state string
		limit int
		want  string
	}{
		{"?x", 9, "+0"},
		{"x", 9, "0 +0"},
		{"x ?y; y ?z; z", 9, "0 1 2 +0"},
		{"x ?y; y ?z; z ?w; w", 2, "0 3 +2"},
		{"x ?y+z; z", 9, "0 1 +0"},
		{"x ?y", 9, "0 +0"},
		{"x ?s2; s2 ?y; y ?y; s2", 9, "0 3 +0"},
		{"x ?y; y ?z; z ?z", 9, "0 1 +0"},
		{"x ?x", 9, "+0"},
	} {
		links, omitted := New(parse(c.state), limitOf).Chain(lockOf("x"), c.limit)
		var got []string
		for _, link := range links {
			got = append(got, strconv.Itoa(link.Workflow))
		}
		if got := strings.Join(append(got, fmt.Sprint("+", omitted)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.state, got, c.want)
		}
	}
}

func TestNoLimitIsReadWithoutACycle(t *testing.T) {
	New(parse("s2; s2 ?t2; t2 ?x; x; ?s2"), func(lock permit.Lock) int {
		t.Errorf("the limit of %s was read", lock)
		return 0
	})
}

func TestALongRingAndALongChain(t *testing.T) {
	const n = 50_000
	name := func(i int) permit.Lock { return permit.NewLock("ns", permit.Mutex, strconv.Itoa(i)) }
	workflows := make([]Workflow, n)
	for i := range workflows {
		workflows[i] = Workflow{Held: []permit.Permit{{Lock: name(i)}}, Waits: []Wait{{Locks: []permit.Lock{name((i + 1) % n)}}}}
	}
	if found := New(workflows, limitOf).Deadlocks(); len(found) != 1 || len(found[0].Workflows) != n {
		t.Errorf("the ring has %d deadlocks", len(found))
	}
	workflows[n-1].Waits = nil
	g := New(workflows, limitOf)
	for i := range n {
		if links, omitted := g.Chain(name(i), 3); len(links)+omitted != n-i || links[len(links)-1].Workflow != n-1 {
			t.Fatalf("the chain from %d is %v, with %d omitted", i, links, omitted)
		}
	}
}

func randomState(r *rand.Rand) []Workflow {
	names := []string{"a", "b", "c", "d", "s2", "t2", "u3", "v1"}[r.IntN(5):]
	holders := []string{permit.Workflow, "m", "n"}
	workflows, held := make([]Workflow, 1+r.IntN(8)), map[permit.Lock]int{}
	for i := range workflows {
		wf := &workflows[i]
		for range r.IntN(3) {
			p := permit.Permit{Holder: holders[r.IntN(3)], Lock: lockOf(names[r.IntN(len(names))])}
			// A semaphore's limit may have been lowered.
			room := held[p.Lock] < limitOf(p.Lock) || !p.Lock.IsMutex() && r.IntN(8) == 0
			if room && !slices.Contains(wf.Held, p) {
				wf.Held, held[p.Lock] = append(wf.Held, p), held[p.Lock]+1
			}
		}
		for range r.IntN(3) {
			wait := Wait{Within: holders[1:][:r.IntN(3)]}
			for _, j := range r.Perm(len(names))[:1+r.IntN(4)/3] {
				wait.Locks = append(wait.Locks, lockOf(names[j]))
			}
			wf.Waits = append(wf.Waits, wait)
		}
	}
	return workflows
}

// playOut grants whatever can be granted, and ends whatever can end, until nothing more happens. It returns the locks
// that then have no permit to give.
func playOut(workflows []Workflow) map[permit.Lock]bool {
	workflows = slices.Clone(workflows)
	for {
		held, full, moved := map[permit.Lock]int{}, map[permit.Lock]bool{}, false
		for _, wf := range workflows {
			for _, p := range wf.Held {
				if held[p.Lock]++; held[p.Lock] >= limitOf(p.Lock) {
					full[p.Lock] = true
				}
			}
		}
		for i, wf := range workflows {
			waits := slices.DeleteFunc(slices.Clone(wf.Waits), func(w Wait) bool {
				return !slices.ContainsFunc(w.Locks, func(l permit.Lock) bool { return full[l] })
			})
			kept := slices.DeleteFunc(slices.Clone(wf.Held), func(p permit.Permit) bool {
				return !slices.ContainsFunc(waits, func(w Wait) bool { return p.Holder == permit.Workflow || slices.Contains(w.Within, p.Holder) })
			})
			moved = moved || len(waits)+len(kept) < len(wf.Waits)+len(wf.Held)
			workflows[i] = Workflow{Held: kept, Waits: waits}
		}
		if !moved {
			return full
		}
	}
}

// only returns the state in which the permits that pass the test are all that is held.
func only(workflows []Workflow, keep func(Link) bool) []Workflow {
	workflows = slices.Clone(workflows)
	for i := range workflows {
		workflows[i].Held = slices.DeleteFunc(slices.Clone(workflows[i].Held), func(p permit.Permit) bool {
			return !keep(Link{Lock: p.Lock, Workflow: i, Holder: p.Holder})
		})
	}
	return workflows
}

func (d *Deadlock) hasPermit(link Link) bool {
	return slices.ContainsFunc(d.Links, func(l Link) bool { l.WaitsFor = ""; return l == link })
}

func TestRandomStatesAgreeWithPlayingThemOut(t *testing.T) {
	const seeds = 20_000
	withDeadlock := 0
	for seed := range uint64(seeds) {
		workflows := randomState(rand.New(rand.NewPCG(seed, 0)))
		g := New(workflows, limitOf)
		if fault := judge(g, workflows); fault != "" {
			t.Fatalf("seed %d: %s in %+v", seed, fault, workflows)
		}
		withDeadlock += min(len(g.Deadlocks()), 1)
	}
	if withDeadlock < seeds/10 || withDeadlock > seeds*9/10 {
		t.Errorf("%d of %d states have a deadlock, which tests one side too little", withDeadlock, seeds)
	}
}

func judge(g *Graph, workflows []Workflow) (fault string) {
	stuck := playOut(workflows)
	for _, lock := range slices.Sorted(maps.Keys(g.locks)) {
		if (g.Stuck(lock) != nil) != stuck[lock] {
			return fmt.Sprintf("%s is wrongly judged, since stuck is %t", lock, stuck[lock])
		}
		if fault := judgeChain(g, workflows, lock); fault != "" {
			return fault
		}
	}
	for _, d := range g.Deadlocks() {
		alone := playOut(only(workflows, d.hasPermit))
		if !slices.Equal(slices.Sorted(maps.Keys(alone)), d.Locks) {
			return fmt.Sprintf("%+v does not last by itself", d)
		}
	}
	// With the deadlocked locks let go, nothing may be left that is stuck.
	rest := only(workflows, func(link Link) bool {
		return !slices.ContainsFunc(g.Deadlocks(), func(d *Deadlock) bool { return d.hasPermit(link) })
	})
	if left := playOut(rest); len(left) > 0 {
		return fmt.Sprintf("%v is in a deadlock that was not named", left)
	}
	return ""
}

func judgeChain(g *Graph, workflows []Workflow, lock permit.Lock) (fault string) {
	links, omitted := g.Chain(lock, 100)
	at := lock
	for _, link := range links {
		wf := workflows[link.Workflow]
		var blockers []permit.Lock
		for _, wait := range wf.Waits {
			if link.Holder == permit.Workflow || slices.Contains(wait.Within, link.Holder) {
				blockers = append(blockers, wait.Locks...)
			}
		}
		follows := link.Lock == at && slices.Contains(wf.Held, permit.Permit{Holder: link.Holder, Lock: at})
		if !follows || !slices.Contains(blockers, link.WaitsFor) && (link.WaitsFor != "" || len(blockers) > 0) {
			return fmt.Sprintf("the chain %+v is broken", links)
		}
		at = link.WaitsFor
	}
	if d := g.Stuck(lock); omitted > 0 || d != nil && !slices.Contains(d.Locks, at) {
		return fmt.Sprintf("the chain %+v of %s stops short", links, lock)
	}
	return ""
}
