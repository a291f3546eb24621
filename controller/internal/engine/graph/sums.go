package graph

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// progress is a parsed "done/total".
type progress struct{ done, total int64 }

// parseProgress gives zero for what is not valid. Its 32 bits keep sums from overflowing.
func parseProgress(text string) progress {
	left, right, _ := strings.Cut(text, "/")
	done, errDone := strconv.ParseInt(left, 10, 32)
	total, errTotal := strconv.ParseInt(right, 10, 32)
	if errDone != nil || errTotal != nil || done < 0 || done > total {
		return progress{}
	}
	return progress{done, total}
}

func (p progress) String() string {
	return strconv.FormatInt(p.done, 10) + "/" + strconv.FormatInt(p.total, 10)
}

func (p progress) plus(q progress, sign int64) progress {
	return progress{p.done + sign*q.done, p.total + sign*q.total}
}

func ownProgress(n *api.Node) progress {
	if n == nil || !IsLeaf(n) {
		return progress{}
	}
	p := parseProgress(n.Progress)
	if p.total == 0 {
		p.total = 1
	}
	if n.Phase.Finished() && !n.Phase.Unsuccessful() {
		p.done = p.total
	}
	return p
}

func normalizeProgress(n *api.Node) {
	if p := ownProgress(n); IsLeaf(n) && p != parseProgress(n.Progress) {
		n.Progress = p.String()
	}
}

// maxResources bounds the kinds of resource that a sum tells apart. Every owner of a node has a copy.
const maxResources = 32

// tally is the progress and resource use of a set of nodes.
type tally struct {
	progress  progress
	resources api.ResourcesDuration
}

func ownTally(n *api.Node) tally {
	t := tally{progress: ownProgress(n)}
	if n != nil && n.Type.RunsPod() {
		t.resources = n.ResourcesDuration
	}
	return t
}

func (t *tally) add(other tally, sign int64) {
	t.progress = t.progress.plus(other.progress, sign)
	for name, seconds := range other.resources {
		if t.resources == nil {
			t.resources = api.ResourcesDuration{}
		}
		if _, known := t.resources[name]; known || len(t.resources) < maxResources {
			t.resources[name] += sign * seconds
		}
	}
}

// Totals returns the whole workflow's progress and resource use.
func (g *Graph) Totals() (string, api.ResourcesDuration) {
	return g.total.progress.String(), maps.Clone(g.total.resources)
}

func (g *Graph) moveSums(old, n *api.Node) {
	var delta tally
	delta.add(ownTally(old), -1)
	delta.add(ownTally(n), 1)
	g.total.add(delta, 1)
	g.addToOwners(n.ID, delta, 1)
}

func (g *Graph) addToOwners(id string, t tally, sign int64) {
	if g.tangled || t.progress == (progress{}) && t.resources == nil {
		return
	}
	for owner := range g.ownerIDs(id) {
		g.entry(owner).contained.add(t, sign)
		g.stale[owner] = struct{}{}
	}
}

// setOwner moves a node, with all that it contains, to another owner.
func (g *Graph) setOwner(id, owner string) {
	e := g.entry(id)
	if e.owner == owner {
		return
	}
	var whole tally
	whole.add(ownTally(g.Get(id)), 1)
	whole.add(e.contained, 1)
	g.addToOwners(id, whole, -1)
	e.owner = owner
	g.addToOwners(id, whole, 1)
}

// writeSums gives each node that is open, or has just finished, the sums of what it contains.
func (g *Graph) writeSums() {
	if len(g.stale) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(g.stale)) {
		old := g.Get(id)
		if old == nil || old.Type.RunsPod() || g.finishedAtLastFlush(old) {
			continue
		}
		n, sum := *old, g.entry(id).contained
		if !IsLeaf(old) && sum.progress.total > 0 {
			n.Progress = sum.progress.String()
		}
		if n.Phase.Finished() {
			n.ResourcesDuration = maps.Clone(sum.resources)
		}
		if n.Progress != old.Progress || !maps.Equal(n.ResourcesDuration, old.ResourcesDuration) {
			g.record(&n)
		}
	}
	g.stale = map[string]struct{}{}
}

func (g *Graph) finishedAtLastFlush(n *api.Node) bool {
	if i, ok := g.changed[n.ID]; ok {
		n = g.changes[i].Before
	}
	return n != nil && n.Phase.Finished()
}
