package walk

import (
	"slices"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine/calls"
	"oarlock.dev/oarlock/controller/internal/engine/flow"
	"oarlock.dev/oarlock/controller/internal/engine/graph"
	"oarlock.dev/oarlock/controller/internal/engine/vars"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// loop runs a step once for each item. It holds only the items that need a visit.
type loop struct {
	// whole is the call as written. Its name is the stem of the items'.
	whole   *calls.Call
	groupID string
	list    vars.List
	// open is in the order of the list.
	open []loopItem
	// next is the first index that has not been looked at, and found holds the
	// indexes that already had a node when the loop was loaded.
	next  int
	found map[int]bool
	// failed says that some item has failed.
	failed bool
}

type loopItem struct {
	index int
	call  *call
}

// newLoop picks up the items that hang from a StepGroup or TaskGroup. They are known by
// their index, so a list that reads differently after a restart runs nothing twice.
func newLoop(g graph.View, whole *calls.Call, groupID string, items vars.List) *loop {
	l := &loop{whole: whole, groupID: groupID, list: items, found: map[int]bool{}}
	for _, n := range g.Numbered(g.Get(groupID), whole.Name) {
		index := statustext.Number(whole.Name, n.Name)
		l.found[index] = true
		l.open = append(l.open, loopItem{index, l.newCall(index, n.Name)})
	}
	return l
}

// newCall returns the call of one item. An empty name is worked out from the item.
func (l *loop) newCall(index int, name string) *call {
	c := newCall(l.whole.In, name, l.whole.Step, childOf(l.groupID))
	// A task's lifecycle hooks watch its TaskGroup.
	c.hasLifecycleHooks = !l.whole.IsTask()
	if index < l.list.Length {
		c.Item = l.list.At(index)
	}
	if name == "" {
		c.Name = statustext.ItemName(l.whole.Name, index, c.Item.Label)
	}
	return c
}

// runLoop visits the open items, and then starts new ones, in order, until one cannot have a node yet or needs none.
func (w *Walker) runLoop(l *loop) flow.Result {
	all := flow.Done
	visit := func(c *call) flow.Result {
		r := w.runCall(c)
		all = all.And(r)
		l.failed = l.failed || c.HasNode() && w.Graph.Get(c.ID).Phase.Unsuccessful()
		return r
	}
	l.open = slices.DeleteFunc(l.open, func(it loopItem) bool { return visit(it.call).IsDone() })
	for batches := 1; l.next < l.list.Length; l.next++ {
		if l.found[l.next] {
			continue
		}
		if w.queueIsLong(l, batches) {
			break
		}
		batches = 2
		// One failed item is enough to show a shutdown, and for a client's retry to find.
		if w.Interrupts.FailsFast(l.whole) || l.failed && w.Interrupts.ShutdownOf(l.whole) != nil {
			break
		}
		c := l.newCall(l.next, "")
		r := visit(c)
		if !c.HasNode() {
			break
		}
		if !r.IsDone() {
			at, _ := slices.BinarySearchFunc(l.open, l.next, func(it loopItem, index int) int { return it.index - index })
			l.open = slices.Insert(l.open, at, loopItem{l.next, c})
		}
	}
	return all
}

// runTaskGroup runs a task that loops, whose items hang from a TaskGroup node.
func (w *Walker) runTaskGroup(t *task) flow.Result {
	if t.loop == nil {
		if r := w.loadTaskGroup(t); !r.IsDone() {
			return r
		}
	}
	items := flow.Done
	if t.loop != nil {
		items = w.runLoop(t.loop)
		if !items.IsWaiting() {
			w.endTaskGroup(t.loop)
		}
	}
	return items.And(w.runHooks(t.call))
}

// loadTaskGroup gives a task its node, and its loop if it has items to visit.
func (w *Walker) loadTaskGroup(t *task) flow.Result {
	c := &t.call.Call
	n := w.Graph.Get(c.ID)
	if n != nil && n.Phase.Finished() && (n.Type != api.TypeTaskGroup || !w.Graph.HasDaemon(n)) {
		return flow.Done
	}
	items, err := w.Vars.List(c)
	switch {
	case err != nil && n == nil:
		w.skip(c, api.Error, err.Error())
	case err != nil:
		w.Finisher.Finish(c.ID, api.Error, err.Error())
	case n == nil && items.Length == 0:
		return w.freezeAndSkip(c, api.Skipped, statustext.EmptyLoop.Message())
	default:
		if n == nil {
			w.create(&c.Position, w.draft(c, api.TypeTaskGroup, api.Running))
		}
		t.loop = newLoop(w.Graph, c, c.ID, items)
	}
	return flow.Done
}

// endTaskGroup gives a TaskGroup the phase of its last failed item.
func (w *Walker) endTaskGroup(l *loop) {
	group := w.Graph.Get(l.groupID)
	if group.Phase.Finished() {
		return
	}
	phase, message := api.Succeeded, ""
	if l.next < l.list.Length && w.Interrupts.FailsFast(l.whole) {
		phase, message = api.Failed, statustext.FailFast.Message()
	}
	for _, n := range w.Graph.Numbered(group, l.whole.Name) {
		if n.Phase.Unsuccessful() {
			phase = n.Phase
		}
	}
	w.Finisher.Finish(group.ID, phase, message)
}
