package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
)

// maxKeptNode is the longest JSON that is kept of a node in a large workflow. A longer one is mostly parameters, which
// nodes share in memory and their JSON would not.
const maxKeptNode = 2 << 10

// A nodeEncoder spares each write of a workflow from encoding the nodes that did not change. Its zero value has none.
type nodeEncoder struct {
	byID map[string]*encodedNode
	// sorted and added together are all the nodes. The first is in the order of their IDs.
	sorted, added []*encodedNode
	// total is the sum of their sizes.
	total  int
	packer packer

	scratch bytes.Buffer
}

// An encodedNode is one member of status.nodes.
type encodedNode struct {
	id   string
	node *api.Node
	// member is the quoted ID, a colon and the node's JSON. It is nil if it is to be made when it is needed.
	member []byte
	// size is the member's length. It is 0 until that is known.
	size int
	// stored says that the JSON came with the workflow, and may have fields that node lacks.
	stored bool
	// place is where the packer last put the node, counting from 1. It is 0 if nowhere.
	place int
}

func (e *nodeEncoder) add(id string, node *api.Node) *encodedNode {
	if e.byID == nil {
		e.byID = map[string]*encodedNode{}
	}
	n := &encodedNode{id: id, node: node}
	e.byID[id], e.added = n, append(e.added, n)
	return n
}

// addStored takes a node with the JSON that it was decoded from.
func (e *nodeEncoder) addStored(id string, node *api.Node, text []byte) {
	n := e.byID[id]
	if n == nil {
		n = e.add(id, node)
	}
	member := append(append(appendQuoted(make([]byte, 0, len(id)+len(`"":`)+len(text)), id), ':'), text...)
	e.forget(n)
	e.total += len(member)
	n.node, n.member, n.size, n.stored = node, member, len(member), true
	if !e.keeps(n) {
		if again, err := e.encode(n); err == nil && bytes.Equal(again, member) {
			n.member, n.stored = nil, false
		}
	}
}

// addPacked takes the nodes that were unpacked from a status.compressedNodes, which is given as JSON.
func (e *nodeEncoder) addPacked(nodes map[string]*api.Node, packed []byte) {
	for id, node := range nodes {
		e.add(id, node)
	}
	e.packer = packer{last: packed, current: true}
}

func (e *nodeEncoder) keeps(n *encodedNode) bool {
	return n.size <= maxKeptNode || e.total <= maxWorkflowSize
}

// update takes the nodes as they now stand.
func (e *nodeEncoder) update(nodes map[string]*api.Node) error {
	for id, node := range nodes {
		n := e.byID[id]
		if n == nil {
			n = e.add(id, nil)
		}
		if n.node != node {
			e.forget(n)
			n.node = node
		}
		if n.size != 0 {
			continue
		}
		member, err := e.encode(n)
		if err != nil {
			return fmt.Errorf("node %s: %w", id, err)
		}
		n.size = len(member)
		if e.total += n.size; e.keeps(n) {
			n.member = bytes.Clone(member)
		}
	}
	if len(e.byID) > len(nodes) {
		e.removeAllBut(nodes)
	}
	return nil
}

// forget drops all that was made of a node that has changed or is gone.
func (e *nodeEncoder) forget(n *encodedNode) {
	e.packer.forget(n)
	e.total -= n.size
	*n = encodedNode{id: n.id}
}

func (e *nodeEncoder) removeAllBut(nodes map[string]*api.Node) {
	for id, n := range e.byID {
		if _, kept := nodes[id]; !kept {
			e.forget(n)
			delete(e.byID, id)
		}
	}
	e.sorted, e.added = nil, slices.Collect(maps.Values(e.byID))
}

// encode makes a node's member, which is valid until the next call.
func (e *nodeEncoder) encode(n *encodedNode) ([]byte, error) {
	e.scratch.Reset()
	e.scratch.Write(append(appendQuoted(e.scratch.AvailableBuffer(), n.id), ':'))
	err := json.NewEncoder(&e.scratch).Encode(n.node)
	return bytes.TrimSuffix(e.scratch.Bytes(), []byte("\n")), err
}

// memberOf returns a node's member, which is valid until the next call.
func (e *nodeEncoder) memberOf(n *encodedNode) []byte {
	if n.member != nil {
		return n.member
	}
	member, _ := e.encode(n) // update has encoded this very node.
	return member
}

// inOrder returns the nodes in the order of their IDs.
func (e *nodeEncoder) inOrder() []*encodedNode {
	byID := func(a, b *encodedNode) int { return strings.Compare(a.id, b.id) }
	slices.SortFunc(e.added, byID)
	// The merge goes from the back, so that it needs no second list.
	rest := len(e.sorted)
	e.sorted = append(e.sorted, e.added...)
	for i, n := range slices.Backward(e.added) {
		at, _ := slices.BinarySearchFunc(e.sorted[:rest], n, byID)
		copy(e.sorted[at+i+1:], e.sorted[at:rest])
		e.sorted[at+i], rest = n, at
	}
	e.added = nil
	return e.sorted
}

// size is the length of what appendObject adds, if there are nodes.
func (e *nodeEncoder) size() int { return len("{}") + e.total + len(e.byID) - 1 }

func (e *nodeEncoder) appendObject(out []byte) []byte {
	out = append(out, '{')
	for i, n := range e.inOrder() {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, e.memberOf(n)...)
	}
	return append(out, '}')
}

// pack returns status.compressedNodes as JSON, in no more than room bytes if it can.
func (e *nodeEncoder) pack(room int) []byte {
	return e.packer.pack(e.inOrder(), e.memberOf, room)
}
