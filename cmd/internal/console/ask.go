package console

import (
	"context"
	"maps"
	"time"

	"oarlock.dev/oarlock/cmd/internal/follow"
)

// answerTimeout bounds the writing of one answer.
const answerTimeout = 30 * time.Second

// attend handles the steps that wait for a person. It asks a question if it can, and otherwise prints a hint.
func (c *Console) attend() {
	pauses := pausesOf(c.workflow)
	waiting := map[string]bool{}
	for _, p := range pauses {
		waiting[p.nodeID] = true
	}
	maps.DeleteFunc(c.pauses, func(id string, _ bool) bool { return !waiting[id] })
	if c.form != nil && waiting[c.form.nodeID] && !c.pauses[c.form.nodeID] {
		return
	}
	for _, p := range pauses {
		if c.pauses[p.nodeID] {
			continue
		}
		if c.ask(&form{pause: p}) {
			return
		}
		c.pauses[p.nodeID] = true
		for _, line := range p.hint(c.workflow, c.options.Kubeconfig) {
			c.add(c.theme.Note(line))
		}
	}
	c.ask(nil)
}

// ask shows a form, or none, and reports whether it can be answered.
func (c *Console) ask(f *form) bool {
	c.form = nil
	if c.keyboard == nil {
		return false
	}
	c.keyboard.release()
	if f != nil && c.keyboard.take() == nil {
		c.form = f
	}
	return c.form != nil
}

func (c *Console) press(ctx context.Context, key rune) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key == keyInterrupt {
		c.options.Interrupt()
	}
	if c.form == nil || !c.keyboard.ready() {
		return
	}
	if answer := c.form.press(key); answer != nil {
		c.pauses[answer.NodeID] = true
		c.workers.Go(func() { c.send(ctx, *answer) })
		c.attend()
	}
	c.flush()
}

func (c *Console) send(ctx context.Context, answer follow.Answer) {
	attempt, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := c.options.Answer(attempt, answer); err != nil && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.add(c.theme.Note("The answer was not taken: " + err.Error()))
		delete(c.pauses, answer.NodeID)
		c.attend()
	}
}
