package engine

import (
	"oarlock.dev/oarlock/controller/api"
)

// runTaskGroup runs a task that loops.
func (p *pass) runTaskGroup(t *task) state {
	c := t.call
	if n := p.graph.Get(c.id); t.loop == nil && (n == nil || !n.Phase.Finished() || n.Type == api.TypeTaskGroup && p.hasDaemon(n)) {
		switch items, err := p.expandList(c); {
		case err != nil && n == nil:
			p.skip(c, api.Error, err.Error())
		case err != nil:
			p.finish(c.id, api.Error, err.Error())
		case n == nil && items.length == 0:
			if !p.freeze(c) {
				return busy
			}
			p.skip(c, api.Skipped, emptyLoopMessage)
		case n == nil:
			t.loop = p.newLoop(c, p.create(&c.site, p.draft(c, api.TypeTaskGroup, api.Running)), items)
		default:
			t.loop = p.newLoop(c, n, items)
		}
	}
	loopState := done
	if t.loop != nil {
		if loopState = p.runLoop(t.loop); loopState != busy {
			p.endTaskGroup(t.loop)
		}
	}
	return min(loopState, p.runHooks(c))
}

// endTaskGroup gives a TaskGroup the phase of its last failed item.
func (p *pass) endTaskGroup(l *loop) {
	group := p.graph.Get(l.groupID)
	if group.Phase.Finished() {
		return
	}
	phase, message := api.Succeeded, ""
	if l.next < l.list.length && p.failingFast(l.whole.in) {
		phase, message = api.Failed, failFastMessage
	}
	for _, n := range p.numbered(group, l.whole.name) {
		if n.Phase.Unsuccessful() {
			phase = n.Phase
		}
	}
	p.finish(group.ID, phase, message)
}
