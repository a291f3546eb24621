package shard

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// forgetAfter bounds the table: a lost peer stays in it this long.
const forgetAfter = time.Minute

// State is how far a replica is through its life.
type State string

// The states, in order. A replica that loses its lease is Joining again.
const (
	Joining State = "joining"
	Ready   State = "ready"
	Leaving State = "leaving"
)

// A Peer is what gossip knows of a replica.
type Peer struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Report
	// LostAt is when it left or stopped answering. It is zero while it seems alive.
	LostAt time.Time `json:"lostAt,omitzero"`
}

// A Report is what a replica gossips of itself.
type Report struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	Load  int    `json:"load"`
	// Heavy says that HeavyShard has far more work than a shard should.
	Heavy      bool `json:"heavy,omitempty"`
	HeavyShard int  `json:"heavyShard,omitempty"`
}

// peerTable is memberlist's delegate. memberlist calls it while holding its own lock, and goes on changing
// the nodes that it passes. So each method copies what it needs, and returns without calling back.
type peerTable struct {
	load       func() int
	heavyShard func() (int, bool)
	changed    chan struct{}

	mu    sync.Mutex
	state State
	self  Report
	peers map[string]Peer
}

func newPeerTable(o GossipOptions) *peerTable {
	return &peerTable{
		load:       o.Load,
		heavyShard: o.HeavyShard,
		changed:    make(chan struct{}, 1),
		state:      Joining,
		self:       Report{Name: o.Name, State: Joining},
		peers:      map[string]Peer{},
	}
}

func (t *peerTable) setState(state State) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed, t.state = t.state != state, state
	return changed
}

// refreshSelf brings this replica's Report up to date.
func (t *peerTable) refreshSelf() (before, after Report) {
	after.Load = t.load()
	if t.heavyShard != nil {
		after.HeavyShard, after.Heavy = t.heavyShard()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	after.Name, after.State = t.self.Name, t.state
	before, t.self = t.self, after
	return before, after
}

func (t *peerTable) snapshot() []Peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.peers, func(_ string, p Peer) bool { return !p.LostAt.IsZero() && time.Since(p.LostAt) > forgetAfter })
	return slices.SortedFunc(maps.Values(t.peers), func(a, b Peer) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}

func (t *peerTable) record(node *memberlist.Node, lostAt time.Time) {
	peer := Peer{ID: node.Name, Address: node.Address(), LostAt: lostAt}
	_ = json.Unmarshal(node.Meta, &peer.Report) // A peer whose Report cannot be read is still a peer.
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.peers[peer.ID]
	t.peers[peer.ID] = peer
	if peer.Heavy != before.Heavy || peer.HeavyShard != before.HeavyShard {
		signal(t.changed)
	}
}

func (t *peerTable) NotifyJoin(node *memberlist.Node) {
	t.record(node, time.Time{})
	signal(t.changed)
}

func (t *peerTable) NotifyUpdate(node *memberlist.Node) { t.record(node, time.Time{}) }

func (t *peerTable) NotifyLeave(node *memberlist.Node) {
	t.record(node, time.Now())
	signal(t.changed)
}

// NodeMeta returns nothing rather than too much, at which memberlist would panic.
func (t *peerTable) NodeMeta(limit int) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	meta, err := json.Marshal(t.self)
	if err != nil || len(meta) > limit {
		return nil
	}
	return meta
}

func (*peerTable) NotifyMsg([]byte)                {}
func (*peerTable) GetBroadcasts(int, int) [][]byte { return nil }
func (*peerTable) LocalState(bool) []byte          { return nil }
func (*peerTable) MergeRemoteState([]byte, bool)   {}
