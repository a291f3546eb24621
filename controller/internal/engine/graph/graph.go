package graph

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// Graph is a workflow's nodes, with indexes over them.
type Graph struct {
	wf *api.Workflow

	entries map[string]*entry
	// displaced maps a name to its ID, where that is not the name's hash.
	displaced map[string]string
	pods      podIndex
	steps     Steps
	total     tally
	bytes     int
	// tangled says that the nodes have too many owners for those owners' sums to be kept up.
	tangled bool

	version int
	changes []Change
	// changed maps an ID to its place in changes.
	changed map[string]int
	// stale holds the nodes whose sums have moved since the last Flush.
	stale map[string]struct{}
}

// entry is what is derived for one ID, whose node may be missing.
type entry struct {
	hasParent bool
	// ownsChildren says that no other Graph appends to the node's Children.
	ownsChildren bool
	owner        string
	contained    tally
	load         Load
	openMembers  map[string]struct{}
}

// Change is a node as it was at the last Flush, or nil if it is new, and as it is now.
type Change struct{ Before, After *api.Node }

// New indexes the workflow's nodes. The Graph edits wf.Status.Nodes from then on.
func New(wf *api.Workflow) *Graph {
	g := &Graph{wf: wf, changed: map[string]int{}, stale: map[string]struct{}{}}
	g.index()
	return g
}

func (g *Graph) index() {
	all := g.wf.Status.Nodes
	for id, n := range all {
		if n == nil || n.ID != id {
			delete(all, id)
		}
	}
	restoreFlags(g.wf)
	g.entries = make(map[string]*entry, len(all))
	g.displaced = map[string]string{}
	g.pods, g.steps, g.total, g.bytes = podIndex{}, Steps{}, tally{}, 0
	for id, n := range all {
		g.entry(id).owner = n.BoundaryID
		if id != api.NodeID(g.wf.Name, n.Name) {
			g.displaced[n.Name] = id
		}
	}
	for _, n := range all {
		for child := range g.Children(n) {
			e := g.entry(child.ID)
			e.hasParent = true
			if encloses(n, child) {
				e.owner = n.ID
			}
		}
	}
	g.tangled = g.isTangled()
	for _, n := range all {
		g.bytes += growth(nil, n)
		g.account(nil, n)
	}
	clear(g.stale)
}

func (g *Graph) entry(id string) *entry {
	e := g.entries[id]
	if e == nil {
		e = &entry{}
		g.entries[id] = e
	}
	return e
}

// Get returns the node with the given ID, or nil.
func (g *Graph) Get(id string) *api.Node { return g.wf.Status.Nodes[id] }

// Named returns the node with the given full name, or nil.
func (g *Graph) Named(name string) *api.Node {
	if n := g.Get(api.NodeID(g.wf.Name, name)); n != nil && n.Name == name {
		return n
	}
	return g.Get(g.displaced[name])
}

// FreeID returns the ID that Add would now give a node of this name. If the name's
// hash is taken, it is another hash in the same form, so that a pod's name still
// follows from the ID.
func (g *Graph) FreeID(name string) string {
	id := api.NodeID(g.wf.Name, name)
	for salt := 1; g.Get(id) != nil; salt++ {
		id = api.NodeID(g.wf.Name, name+"#"+strconv.Itoa(salt))
	}
	return id
}

// All returns every node, in the order of their IDs.
func (g *Graph) All() []*api.Node { return byID(slices.Collect(maps.Values(g.wf.Status.Nodes))) }

// Open returns every unfinished node, in the order of their IDs.
func (g *Graph) Open() []*api.Node {
	var open []*api.Node
	for _, n := range g.wf.Status.Nodes {
		if !n.Phase.Finished() {
			open = append(open, n)
		}
	}
	return byID(open)
}

func byID(list []*api.Node) []*api.Node {
	slices.SortFunc(list, func(a, b *api.Node) int { return strings.Compare(a.ID, b.ID) })
	return list
}

// Len returns the number of nodes.
func (g *Graph) Len() int { return len(g.wf.Status.Nodes) }

// Bytes returns the size of the nodes: their names, messages, edges, inputs and outputs.
func (g *Graph) Bytes() int { return g.bytes }

// Version counts the changes made so far.
func (g *Graph) Version() int { return g.version }

// Add gives a node of a new name its ID and stores it, to run after the given parents.
func (g *Graph) Add(n api.Node, parents []string) *api.Node {
	n.ID = g.FreeID(n.Name)
	if n.ID != api.NodeID(g.wf.Name, n.Name) {
		g.displaced[n.Name] = n.ID
	}
	if g.wf.Status.Nodes == nil {
		g.wf.Status.Nodes = map[string]*api.Node{}
	}
	// A client may have removed this node and kept what it contained.
	g.setOwner(n.ID, n.BoundaryID)
	normalizeProgress(&n)
	g.store(&n)
	g.Link(n.ID, parents)
	return &n
}

// Update edits a copy of an open node and stores it. The edit must replace a slice,
// map or pointer to change it. A finished node is returned as it is.
func (g *Graph) Update(id string, edit func(*api.Node)) *api.Node {
	old := g.Get(id)
	if old.Phase.Finished() {
		return old
	}
	n := *old
	edit(&n)
	normalizeProgress(&n)
	g.store(&n)
	return &n
}

// SetMessage gives an open node a message, unless it has it already.
func (g *Graph) SetMessage(id, message string) {
	if !statustext.Same(g.Get(id).Message, message) {
		g.Update(id, func(n *api.Node) { n.Message = message })
	}
}

func (g *Graph) store(n *api.Node) {
	old := g.Get(n.ID)
	g.record(n)
	g.account(old, n)
	g.stale[n.ID] = struct{}{}
}

// record stores a node without touching the indexes.
func (g *Graph) record(n *api.Node) {
	if i, ok := g.changed[n.ID]; ok {
		g.changes[i].After = n
	} else {
		g.changed[n.ID] = len(g.changes)
		g.changes = append(g.changes, Change{Before: g.Get(n.ID), After: n})
	}
	g.bytes += growth(g.Get(n.ID), n)
	g.wf.Status.Nodes[n.ID] = n
	g.version++
}

// Flush brings the sums of open and newly finished nodes up to date, and returns what
// has changed since it was last called.
func (g *Graph) Flush() []Change {
	g.writeSums()
	changes := g.changes
	if len(changes) > 0 {
		g.changes, g.changed = nil, map[string]int{}
	}
	return changes
}
