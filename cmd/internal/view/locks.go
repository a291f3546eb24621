package view

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller"
)

// Lock draws a lock's holders and its queue.
func (t Theme) Lock(l *controller.Lock, now time.Time) []string {
	held := strconv.Itoa(len(l.Holders))
	if l.Limit != nil {
		held += " of " + strconv.Itoa(*l.Limit)
	}
	head := fmt.Sprintf("%s: %s held, %d waiting", t.bold(cell(l.Name)), held, len(l.Queue))
	if l.Database {
		head += " in this cluster"
	}
	lines := []string{head}
	for _, h := range l.Holders {
		line := t.faint("  holds ") + cell(h.String())
		if h.Stopping {
			line += ", until its containers exit"
		}
		if h.Reserved {
			line += ", reserved until the controller can update it"
		}
		lines = append(lines, line)
	}
	for _, w := range l.Queue {
		line := t.faint(fmt.Sprintf("  %5d ", w.Place)) + cell(w.Namespace+"/"+w.Workflow)
		if len(w.Nodes) > 0 {
			line += " (" + some(w.Nodes, len(w.Nodes)) + ")"
		}
		if w.Priority != 0 {
			line += fmt.Sprint(", priority ", w.Priority)
		}
		lines = append(lines, line+", "+span(now.Sub(w.Created))+" old")
	}
	return lines
}

// place says who holds a lock, and where a waiter stands.
func place(p controller.Place) string {
	held := "has no holder"
	if p.Held > 0 {
		held = "is held by " + some(p.Holders, p.Held)
	}
	text := fmt.Sprintf("%s %s; place %d of %d in its queue", cell(p.Lock), held, p.Place, p.Waiting)
	if p.Partial {
		text += ", as far as can be seen from here"
	}
	return text
}

// some lists the first few names, and says how many more there are.
func some(names []string, total int) string {
	names = names[:min(len(names), maxNamed)]
	text := cell(strings.Join(names, ", "))
	if total > len(names) {
		text += fmt.Sprintf(" and %d more", total-len(names))
	}
	return text
}
