package breakdown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

const (
	// maxMembers is the size above which a group is folded.
	maxMembers = 16
	// maxNotable is how many of a folded group's members are shown for each reason: critical, failed, unfinished, held up or slow.
	maxNotable = 3
)

// A Row is one line of the tree. It has either a Bar or a Fold.
type Row struct {
	Bar   *Bar
	Fold  *Fold
	Label string
	Depth int
}

// AllRows returns the whole tree. Its first row is the workflow's own, if that has waited.
func (r *Run) AllRows() []Row { return r.rows(func(*Bar) bool { return true }) }

// Rows returns the tree, folded to about limit rows. It always shows the first failures and the notable steps, however deep
// they lie. It then opens groups while there is room, those with a failure or on the critical path first.
func (r *Run) Rows(limit int) []Row {
	shown := map[*Bar]bool{}
	steps := slices.DeleteFunc(slices.Clone(r.Bars), func(b *Bar) bool { return !b.Works() && !b.failsItself() && !b.wasHeldUp() })
	failures, _ := r.FirstFailures()
	for _, b := range slices.Concat(notable(steps), failures) {
		shown[b] = true
	}
	urgent, others := []*Bar{r.Root}, []*Bar(nil)
	for room := limit; len(urgent)+len(others) > 0; {
		queue := &urgent
		if len(urgent) == 0 {
			queue = &others
		}
		members := (*queue)[0].members()
		*queue = (*queue)[1:]
		if len(members) > maxMembers && len(r.Bars) > limit {
			members = few(members, room)
		}
		if len(members) > room {
			continue
		}
		room -= len(members)
		for _, b := range members {
			if shown[b] = true; b.Critical || b.holdsFailure {
				urgent = append(urgent, b)
			} else {
				others = append(others, b)
			}
		}
	}
	return r.rows(func(b *Bar) bool { return shown[b] })
}

// members are the bars inside b, but a group of one step and a retry of one attempt give way to what they hold.
func (b *Bar) members() []*Bar {
	members := slices.Clone(b.Inner)
	for i, m := range members {
		for (m.Type == api.TypeStepGroup || m.Type == api.TypeRetry) && len(m.Inner) == 1 && len(m.Waits) == 0 && m.Remark() == "" {
			m = m.Inner[0]
		}
		members[i] = m
	}
	return members
}

// few picks what a large group shows: its notable members, and the steps that are no items of a loop. If those do not all
// fit, the longest of them take half the room.
func few(members []*Bar, room int) []*Bar {
	items := map[string]int{}
	for _, b := range members {
		items[b.Step()]++
	}
	picked := notable(members)
	single := slices.DeleteFunc(byLength(members), func(b *Bar) bool { return items[b.Step()] > 1 || slices.Contains(picked, b) })
	if room = max(room-len(picked), 0); len(single) > room {
		single = single[:room/2]
	}
	return append(picked, single...)
}

// byLength returns a sorted copy, the longest first.
func byLength(bars []*Bar) []*Bar {
	return slices.SortedStableFunc(slices.Values(bars), func(a, b *Bar) int { return cmp.Compare(b.Took(), a.Took()) })
}

// notable picks the bar with which the critical path ends, and the longest few of each kind that matters.
func notable(bars []*Bar) (picked []*Bar) {
	if critical := slices.DeleteFunc(slices.Clone(bars), func(b *Bar) bool { return !b.Critical }); len(critical) > 0 {
		picked = append(picked, slices.MaxFunc(critical, compareEnds))
	}
	longest := byLength(bars)
	for _, reason := range []func(*Bar) bool{
		func(b *Bar) bool { return b.Critical },
		func(b *Bar) bool { return b.Phase.Unsuccessful() && b.Parent.Phase != api.Succeeded },
		func(b *Bar) bool { return b.holdsFailure },
		func(b *Bar) bool { return len(b.LastLines) > 0 },
		func(b *Bar) bool { return !b.Phase.Finished() },
		(*Bar).wasHeldUp,
		func(*Bar) bool { return true },
	} {
		for i, found := 0, 0; i < len(longest) && found < maxNotable; i++ {
			if b := longest[i]; reason(b) {
				if found++; !slices.Contains(picked, b) {
					picked = append(picked, b)
				}
			}
		}
	}
	return picked
}

// A lister makes the rows of the bars that are shown, and folds the others.
type lister struct {
	shown func(*Bar) bool
	rows  []Row
}

func (r *Run) rows(shown func(*Bar) bool) []Row {
	l := lister{shown: shown}
	if len(r.Root.Waits) > 0 {
		l.rows = []Row{{Bar: r.Root, Label: r.Root.Who()}}
	}
	l.list(r.Root, 0)
	return l.rows
}

// list adds the rows below that of outer.
func (l *lister) list(outer *Bar, depth int) {
	var hidden []Row
	var visit func(within *Bar, below int)
	visit = func(within *Bar, below int) {
		for _, b := range within.members() {
			if !l.shown(b) {
				hidden = append(hidden, Row{Bar: b, Label: b.label(), Depth: depth + below})
				visit(b, below+1)
				continue
			}
			label := b.label()
			if within != outer {
				label = strings.TrimPrefix(b.Path(), outer.Path()+".")
			}
			l.rows = append(l.rows, Row{Bar: b, Label: label, Depth: depth})
			l.list(b, depth+1)
		}
	}
	others := len(l.rows)
	visit(outer, 0)
	switch {
	case len(hidden) == 1:
		l.rows = append(l.rows, hidden[0])
	case len(hidden) > 1:
		fold, steps := foldOf(hidden)
		label := fmt.Sprintf("%d inside", steps)
		if len(l.rows) > others {
			label = fmt.Sprintf("%d more", steps)
		}
		l.rows = append(l.rows, Row{Fold: fold, Label: label, Depth: depth})
	}
}
