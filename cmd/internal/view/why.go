package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller"
)

// maxNamed is how many of the nodes that wait on the same thing are named.
const maxNamed = 3

// Why draws what a workflow waits on. Owner describes its shard and replica.
func (t Theme) Why(e controller.Explanation, owner string, now time.Time) []string {
	lines := []string{t.bold(cell(e.Namespace+"/"+e.Name)) + " " + t.phase(e.Phase) + ", " + cell(owner)}
	if e.Phase.Finished() && len(e.Waits) == 0 {
		return append(lines, strings.TrimRight("  It has finished, and waits on nothing. "+cell(e.Message), " "))
	}
	for _, waits := range alike(e.Waits) {
		since := slices.MinFunc(waits, func(a, b controller.Wait) int { return a.Since.Compare(b.Since) }).Since
		who := cell(cmp.Or(waits[0].Node, "the workflow"))
		for _, wait := range waits[1:min(len(waits), maxNamed)] {
			who += ", " + cell(wait.Node)
		}
		if len(waits) > maxNamed {
			who += fmt.Sprintf(" and %d more", len(waits)-maxNamed)
		}
		lines = append(lines, "  "+t.paint(cyan, who)+": "+cell(waits[0].Cause))
		for _, p := range waits[0].Locks {
			lines = append(lines, t.faint("    lock  ")+place(p))
		}
		if !since.IsZero() {
			lines = append(lines, t.faint("    since ")+since.UTC().Format(time.RFC3339)+" ("+span(now.Sub(since))+" ago)")
		}
		lines = append(lines, t.faint("    until ")+cell(waits[0].Until))
	}
	return lines
}

// alike groups the waits that differ only in who waits and since when, as a loop's items do.
func alike(waits []controller.Wait) (groups [][]controller.Wait) {
	index := map[[2]string]int{}
	for _, wait := range waits {
		key := [2]string{wait.Cause, wait.Until}
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], wait)
	}
	return groups
}
