package locklist

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/waitfor"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A party is what is kept of a workflow that holds or awaits permits.
type party struct {
	waitfor.Workflow
	// rank has the workflow's name, and its place in every queue.
	rank Waiter
	// index is its number in the wait-for graph.
	index int
	// holders and doing are keyed by permit.Permit.Holder.
	holders map[string]Holder
	doing   map[string]activity
	// waiting has the locks that it waits for, with the holders that it was last told of.
	waiting map[permit.Lock][]string
	// limits has those that its messages give.
	limits map[permit.Lock]int
	// unnamed has the locks that it waits for, and that no node names. A node names only one of those that it asks for.
	unnamed map[permit.Lock]bool
	// oneRequest says that it asks for all its locks at once.
	oneRequest bool
}

func (p *party) name() string { return p.rank.Namespace + "/" + p.rank.Workflow }

// An activity is what a holder is busy with.
type activity struct {
	text  string
	since time.Time
}

// readWaits works out which of the workflow's holders cannot end without which locks. Where the nodes leave that open, it
// keeps to what is certain.
func (p *party) readWaits(wf *api.Workflow, record permit.Record, nesting engine.Nesting, open []*api.Node) {
	within, messages := map[string][]string{}, map[string]string{}
	var aroundAll []string
	waiters := 0
	for _, n := range open {
		if !n.AwaitsLock() {
			continue
		}
		around, name := nesting.Around(n), n.Synchronization.Waiting
		within[name], messages[name] = append(within[name], around...), n.Message
		if waiters++; waiters == 1 {
			aroundAll = around
		}
		aroundAll = slices.DeleteFunc(aroundAll, func(id string) bool {
			_, found := slices.BinarySearch(around, id)
			return !found
		})
	}
	locks := slices.Sorted(maps.Keys(record.Waiting))
	p.limits, p.unnamed = map[permit.Lock]int{}, map[permit.Lock]bool{}
	for _, lock := range locks {
		message, named := messages[lock.Name()]
		p.limits[lock], p.unnamed[lock] = statustext.LockLimit(lock.Name(), cmp.Or(message, wf.Status.Message)), !named
		p.Waits = append(p.Waits, waitfor.Wait{Locks: []permit.Lock{lock}, Within: append(within[lock.Name()], aroundAll...)})
	}
	if p.oneRequest = waiters <= 1 && wf.Status.OffloadNodeStatusVersion == ""; p.oneRequest && len(locks) > 0 {
		p.Waits = []waitfor.Wait{{Locks: locks, Within: aroundAll}}
	}
}

// readActivities says of each holder what the steps are doing that it waits for.
func (p *party) readActivities(wf *api.Workflow, nesting engine.Nesting, open []*api.Node) {
	first, count := map[string]*api.Node{}, map[string]int{}
	for _, n := range open {
		if !n.Type.RunsPod() && n.Type != api.TypeSuspend || n.AwaitsLock() {
			continue
		}
		holders := append(nesting.Around(n), n.ID, permit.Workflow, permit.Admission)
		slices.Sort(holders)
		for _, id := range slices.Compact(holders) {
			if count[id]++; first[id] == nil || compareSteps(n, first[id]) < 0 {
				first[id] = n
			}
		}
	}
	var spec struct{ Suspend bool }
	_ = json.Unmarshal(wf.Spec, &spec) // A workflow with an unreadable spec has ended.
	for id := range p.holders {
		switch n := first[id]; {
		case n != nil:
			text := describeStep(n)
			if count[id] > 1 {
				text += fmt.Sprintf(" (one of %d open steps)", count[id])
			}
			p.doing[id] = activity{text, n.StartedAt.UTC()}
		case spec.Suspend:
			p.doing[id] = activity{text: "is suspended, until `argo resume`"}
		case wf.Status.OffloadNodeStatusVersion != "":
			p.doing[id] = activity{text: "has its nodes in the database, so its steps cannot be seen from here"}
		default:
			p.doing[id] = activity{text: withDetail("is between steps", wf.Status.Message)}
		}
	}
}

// compareSteps puts first the step that has been open longest. A daemon comes last, since it only waits for the others.
func compareSteps(a, b *api.Node) int {
	late := func(n *api.Node) bool { return n.Daemoned || n.StartedAt.IsZero() }
	switch {
	case late(a) == late(b):
		return cmp.Or(a.StartedAt.Compare(b.StartedAt.Time), cmp.Compare(a.Name, b.Name))
	case late(a):
		return 1
	}
	return -1
}

func describeStep(n *api.Node) string {
	switch {
	case n.Type == api.TypeSuspend:
		return "is suspended at step " + n.DisplayName
	case n.Daemoned:
		return "is running daemon " + n.DisplayName
	case n.Phase == api.Running:
		return "is running step " + n.DisplayName
	}
	return withDetail("waits for step "+n.DisplayName+" to start", n.Message)
}

func withDetail(text, detail string) string { return strings.TrimSuffix(text+": "+detail, ": ") }
