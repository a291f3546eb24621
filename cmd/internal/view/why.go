package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
)

const (
	// maxNamed is how many of the nodes that wait on the same thing are named.
	maxNamed = 3
	// maxWaits is how many different waits of one workflow are drawn.
	maxWaits = 20
)

// Why draws what a workflow waits on, or why it failed or was slow. Owner, which may be empty, describes its shard and replica.
func (t Theme) Why(e controller.Explanation, owner string, now time.Time) []string {
	head := t.bold(cell(e.Namespace+"/"+e.Name)) + " " + t.phase(briefPhase(e.Phase))
	if e.Phase.Finished() && !e.Finished.IsZero() {
		// One that was restored from a backup was created after it had ended.
		if !e.Finished.Before(e.Created) {
			head += " after " + span(e.Finished.Sub(e.Created)) + ","
		}
		head += " at " + moment(e.Finished, now)
	}
	if owner != "" {
		head += ", " + cell(owner)
	}
	lines := []string{head}
	if e.Unread != "" {
		lines = append(lines, "  A part of it cannot be read: "+Brief(e.Unread))
	}
	if e.Phase == api.Succeeded && len(e.Waits) == 0 {
		lines = append(lines, strings.TrimRight("  It has finished, and waits on nothing. "+Brief(e.Message), " "))
	}
	return slices.Concat(lines, t.waits(e.Waits, now), t.failures(e), t.afterwards(e))
}

func moment(at, now time.Time) string {
	return at.UTC().Format(time.RFC3339) + " (" + span(now.Sub(at)) + " ago)"
}

// detail is a line under a wait or a failure.
func (t Theme) detail(label, text string) string {
	return t.faint("    "+pad(label, len("since"))+" ") + text
}

func (t Theme) warning(w *controller.Warning) []string {
	if w == nil {
		return nil
	}
	return []string{t.detail("event", t.paint(yellow, Brief(w.Reason))+": "+Brief(w.Message))}
}

func (t Theme) waits(all []controller.Wait, now time.Time) (lines []string) {
	groups := alike(all)
	for _, waits := range groups[:min(len(groups), maxWaits)] {
		since := slices.MinFunc(waits, func(a, b controller.Wait) int { return a.Since.Compare(b.Since) }).Since
		who := cell(cmp.Or(waits[0].Node, "the workflow"))
		for _, wait := range waits[1:min(len(waits), maxNamed)] {
			who += ", " + cell(wait.Node)
		}
		if len(waits) > maxNamed {
			who += fmt.Sprintf(" and %d more", len(waits)-maxNamed)
		}
		lines = append(lines, "  "+t.paint(cyan, who)+": "+cell(waits[0].Cause))
		lines = append(lines, t.warning(waits[0].Warning)...)
		for _, p := range waits[0].Locks {
			lines = append(lines, t.detail("lock", place(p)))
		}
		if !since.IsZero() {
			lines = append(lines, t.detail("since", moment(since, now)))
		}
		lines = append(lines, t.detail("until", cell(waits[0].Until)))
	}
	if more := len(groups) - maxWaits; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more waits, which -o json lists", more))
	}
	return lines
}

// alike groups the waits that differ only in who waits and since when, as a loop's items do.
func alike(waits []controller.Wait) (groups [][]controller.Wait) {
	index := map[string]int{}
	for _, wait := range waits {
		key := wait.Likeness()
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], wait)
	}
	return groups
}
