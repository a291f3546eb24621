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
		line += ", " + span(now.Sub(w.Created)) + " old"
		if w.Deadlocked {
			line += ", " + t.paint(red, "in a deadlock")
		} else if w.BehindDeadlock {
			line += ", behind a deadlock"
		}
		lines = append(lines, line)
	}
	if l.Deadlock != nil {
		for _, line := range deadlock(l.Deadlock, "held up by") {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

// placeIndent lines up the later lines of a place under its first.
const placeIndent = "\n          "

// place says who holds a lock and where a waiter stands, and on further lines what the holders wait for in turn.
func place(p controller.Place) string {
	held := "has no holder"
	if p.Held > 0 {
		held = "is held by " + some(p.Holders, p.Held)
	}
	text := fmt.Sprintf("%s %s; place %d of %d in its queue", cell(p.Lock), held, p.Place, p.Waiting)
	if p.Partial {
		text += ", as far as can be seen from here"
	}
	lines := []string{text}
	for i, l := range p.Chain {
		if i == len(p.Chain)-1 && p.Omitted > 0 {
			lines = append(lines, fmt.Sprintf("and so on through %d more", p.Omitted))
		}
		lines = append(lines, link(l))
	}
	switch {
	case p.BehindDeadlock:
		lines = append(lines, deadlock(p.Deadlock, "it is queued behind")...)
	case p.Deadlock != nil:
		lines = append(lines, deadlock(p.Deadlock, "it is in")...)
	}
	return strings.Join(lines, placeIndent)
}

func link(l controller.LockLink) string {
	text := l.Holder.String() + " holds " + l.Lock + " and "
	switch {
	case l.WaitsFor != "":
		return cell(text + "waits for " + l.WaitsFor)
	case l.Since.IsZero():
		return cell(text + l.Doing)
	}
	return cell(text+l.Doing) + ", since " + l.Since.UTC().Format(time.RFC3339)
}

// deadlock names who is in one and what to do. opening is the words before "a deadlock".
func deadlock(d *controller.Deadlock, opening string) []string {
	who := fmt.Sprintf("%d workflows", d.Size)
	if d.Size == 1 {
		who = "one workflow with itself"
	}
	lines := []string{opening + " a deadlock of " + who + ":"}
	for _, l := range d.Links {
		lines = append(lines, "  "+link(l))
	}
	if d.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", d.Omitted))
	}
	return append(lines, "to end it, "+cell(d.Remedy), "to avoid it, "+cell(d.Advice))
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
