package engine

import (
	"slices"
	"strconv"

	"oarlock.dev/oarlock/controller/api"
)

const emptyLoopMessage = "Skipped, empty params"

// loop runs a step once for each item. It holds only the items that need a visit.
type loop struct {
	// whole is the call as written. Its name is the stem of the items'.
	whole   *call
	groupID string
	list    list
	// open is in the order of the list.
	open []loopItem
	// next is the first index that has not been looked at, and found holds the
	// indexes that already had a node when the loop was loaded.
	next  int
	found map[int]bool
	// failed says that some item has.
	failed bool
}

type loopItem struct {
	index int
	call  *call
}

// expandList returns a looping call's list.
func (p *pass) expandList(c *call) (list, error) {
	s := p.callScope(c)
	if _, holds, err := s.when(c.step.When); err != nil || holds || s.readItem {
		return s.listOf(c.step)
	}
	// No item will run. Argo then leaves the outputs of other steps unread, and takes
	// a list that it cannot work out for an empty one.
	s.hideSteps = true
	if l, err := s.listOf(c.step); err == nil {
		return l, nil
	}
	return list{}, nil
}

// newLoop picks up the items that hang from a StepGroup or TaskGroup. They are known by
// their index, so a list that reads differently after a restart runs nothing twice.
func (p *pass) newLoop(whole *call, group *api.Node, items list) *loop {
	l := &loop{whole: whole, groupID: group.ID, list: items, found: map[int]bool{}}
	for _, n := range p.numbered(group, whole.name) {
		index := numberOf(whole.name, n)
		l.found[index] = true
		c := l.newCall(index, n.Name)
		l.open = append(l.open, loopItem{index, c})
	}
	return l
}

// newCall returns the call of one item. An empty name is worked out from the item.
func (l *loop) newCall(index int, name string) *call {
	c := l.whole.in.newCall(name, l.whole.step, childOf(l.groupID))
	// A task's lifecycle hooks watch its TaskGroup.
	c.watched = !l.whole.isTask()
	if index < l.list.length {
		c.item = l.list.at(index)
	}
	if name == "" {
		c.name = l.whole.name + "(" + strconv.Itoa(index) + ":" + parentheses.Replace(c.item.label) + ")"
	}
	return c
}

func (p *pass) runLoop(l *loop) state {
	loopState := done
	visit := func(c *call) state {
		s := p.runCall(c)
		loopState = min(loopState, s)
		l.failed = l.failed || c.id != "" && p.graph.Get(c.id).Phase.Unsuccessful()
		return s
	}
	l.open = slices.DeleteFunc(l.open, func(it loopItem) bool { return visit(it.call) == done })
	for ; l.next < l.list.length; l.next++ {
		if l.found[l.next] {
			continue
		}
		// One failed item is enough to show a halt, and for a client's retry to find.
		if p.failingFast(l.whole.in) || l.failed && p.halt(l.whole.exitHandler) != nil {
			break
		}
		c := l.newCall(l.next, "")
		s := visit(c)
		if c.id == "" {
			break
		}
		if s != done {
			at, _ := slices.BinarySearchFunc(l.open, l.next, func(it loopItem, index int) int { return it.index - index })
			l.open = slices.Insert(l.open, at, loopItem{l.next, c})
		}
	}
	return loopState
}

// hasDaemon reports whether a daemon hangs from a group, and so may outlast it.
func (p *pass) hasDaemon(group *api.Node) bool {
	for child := range p.graph.Children(group) {
		if child.PodIP != "" {
			return true
		}
	}
	return false
}
