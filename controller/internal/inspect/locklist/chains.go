package locklist

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/waitfor"
)

// maxLinks bounds the links of a chain, and the lists of a deadlock, since each Place repeats them.
const maxLinks = 10

// Link is one holder in a chain, with what keeps it from releasing its permit. That is either WaitsFor or Doing.
type Link struct {
	Lock   string `json:"lock"`
	Holder Holder `json:"holder"`
	// WaitsFor is a lock without which the holder cannot end.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Doing follows the holder's name in a sentence, as "is running step fit" does.
	Doing string    `json:"doing,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// Deadlock is workflows that hold locks and wait for each other's, or one that waits for its own. Each list has at most 10 entries.
type Deadlock struct {
	// Workflows names the first of its Size workflows, each as NAMESPACE/NAME.
	Workflows []string `json:"workflows"`
	Size      int      `json:"size"`
	Locks     []string `json:"locks"`
	// Links has the permits that are held in it, of which the last Omitted are left out.
	Links   []Link `json:"links"`
	Omitted int    `json:"omitted,omitempty"`
	// Remedy says how to end it, and Advice how to keep it from coming back.
	Remedy string `json:"remedy"`
	Advice string `json:"advice"`
}

// analyse builds the wait-for graph, and marks the deadlocks in the locks' queues. readLimit may return nil.
func (l *Listing) analyse(readLimit func(permit.Lock) *int) {
	l.ranked = slices.SortedFunc(maps.Values(l.parties), func(a, b *party) int { return a.rank.compare(b.rank) })
	workflows := make([]waitfor.Workflow, len(l.ranked))
	for i, p := range l.ranked {
		p.index, workflows[i] = i, p.Workflow
	}
	l.graph = waitfor.New(workflows, func(id permit.Lock) int {
		if limit := readLimit(id); limit != nil {
			return *limit
		}
		return l.impliedLimit(id)
	})
	l.deadlocks, l.deadlocked = map[*waitfor.Deadlock]*Deadlock{}, map[int]bool{}
	for _, d := range l.graph.Deadlocks() {
		l.deadlocks[d] = l.describe(d)
		for _, i := range d.Workflows {
			l.deadlocked[i] = true
		}
	}
	for id, lock := range l.locks {
		for i := range lock.Queue {
			w := &lock.Queue[i]
			if d := l.graph.Blocking(w.party.index, id); d != nil {
				w.Deadlocked = l.deadlocked[w.party.index]
				w.BehindDeadlock, lock.Deadlock = !w.Deadlocked, l.deadlocks[d]
			}
		}
	}
}

// impliedLimit returns what the waiters tell of a limit that cannot be read, or 0.
func (l *Listing) impliedLimit(id permit.Lock) int {
	lock, all := l.locks[id], permit.ParallelismLock("")
	switch {
	case lock == nil || len(lock.Queue) == 0:
		return 0
	case !id.IsParallelism():
		// Only the head of a queue keeps its message fresh.
		return lock.Queue[0].party.limits[id]
	case !l.partial && (id == all || l.locks[all] == nil):
		// One of the waiter's limits is reached, and these holders are all that count towards any.
		return len(lock.Holders)
	}
	return 0
}

func (l *Listing) links(found []waitfor.Link) (links []Link) {
	for _, f := range found {
		p := l.ranked[f.Workflow]
		link := Link{Lock: f.Lock.Name(), Holder: p.holders[f.Holder]}
		if f.WaitsFor != "" {
			link.WaitsFor = f.WaitsFor.Name()
		} else {
			link.Doing, link.Since = p.doing[f.Holder].text, p.doing[f.Holder].since
		}
		links = append(links, link)
	}
	return links
}

func (l *Listing) describe(d *waitfor.Deadlock) *Deadlock {
	out := &Deadlock{Size: len(d.Workflows), Links: l.links(firstFew(d.Links)), Omitted: max(0, len(d.Links)-maxLinks)}
	for _, i := range firstFew(d.Workflows) {
		out.Workflows = append(out.Workflows, l.ranked[i].name())
	}
	for _, lock := range firstFew(d.Locks) {
		out.Locks = append(out.Locks, lock.Name())
	}
	// The one that queues serve last has the least claim. A stop would not do, since an exit handler may need the locks too.
	last := l.ranked[d.Workflows[len(d.Workflows)-1]].rank
	command := fmt.Sprintf("`argo terminate -n %s %s`", last.Namespace, last.Workflow)
	out.Remedy = "terminate one of these workflows, as with " + command
	out.Advice = "take the locks in the same order everywhere, or all in one synchronization"
	if len(d.Workflows) == 1 {
		out.Remedy = "terminate the workflow with " + command
	}
	if len(d.Locks) == 1 {
		out.Advice = "let no step ask for a lock that its workflow, an enclosing template or a daemon holds already"
	}
	if i := slices.IndexFunc(d.Locks, func(lock permit.Lock) bool { return !lock.IsMutex() }); i >= 0 {
		out.Remedy += ", or raise the limit of " + d.Locks[i].Name()
	}
	return out
}

func firstFew[T any](list []T) []T { return list[:min(len(list), maxLinks)] }

// follow adds to a workflow's place the chain of the lock's holders, and the deadlock that it leads to.
func (l *Listing) follow(place *Place, p *party, id permit.Lock) {
	blocking := l.graph.Blocking(p.index, id)
	if blocking != nil {
		place.Deadlock, place.BehindDeadlock = l.deadlocks[blocking], !blocking.Has(p.index)
	}
	// If permits are only set aside for a stuck waiter, the lock's own holders are not the cause.
	if blocking == l.graph.Stuck(id) {
		chain, omitted := l.graph.Chain(id, maxLinks)
		place.Chain, place.Omitted = l.links(chain), omitted
	}
}
