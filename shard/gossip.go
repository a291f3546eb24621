package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// refreshEvery is how often a replica gossips its load, and dials the seeds that it is not in touch with.
	refreshEvery = 2 * time.Second
	// roundEvery is how often memberlist probes a peer and passes news on. One period for both lets them share a
	// wake-up. It is long because news that matters is sent at once, and a death shows in etcd first.
	roundEvery = 5 * time.Second
	// syncEvery is how often memberlist compares its whole table with a peer's, in case news was lost.
	syncEvery = 2 * time.Minute
	// dialTimeout bounds each exchange with a seed. They are dialled one by one.
	dialTimeout = 2 * time.Second
	// pingTimeout is how long a peer has to answer, before others are asked to try.
	pingTimeout = 250 * time.Millisecond
	// noWait makes memberlist queue a piece of news and return. Zero would wait for ever.
	noWait = time.Nanosecond
)

// GossipOptions configure a replica's part in gossip.
type GossipOptions struct {
	// Name is the replica's. It need not be unique.
	Name string
	// Address is the HOST:PORT to listen on and advertise. Port 0 takes a free one.
	Address string
	// Label keeps installations apart.
	Label string
	// Keys, of 16, 24 or 32 bytes, all decrypt. The first encrypts.
	Keys [][]byte
	// Load is asked now and then how busy the replica is.
	Load func() int
	// HeavyShard, if set, is asked as often whether one of the replica's shards has far more work than a shard should.
	HeavyShard func() (shard int, heavy bool)
	Log        *slog.Logger
}

// Gossip is one replica's membership of an encrypted memberlist.
type Gossip struct {
	list    *memberlist.Memberlist
	peers   *peerTable
	id      string
	address string
	log     *slog.Logger

	mu    sync.Mutex
	seeds []string

	seedsChanged, stateChanged chan struct{}
	stop                       context.CancelFunc
	announcer                  sync.WaitGroup
}

// StartGossip listens for peers. It finds them once it is given seeds.
func StartGossip(o GossipOptions) (*Gossip, error) { return startGossip(o, roundEvery) }

func startGossip(o GossipOptions, round time.Duration) (*Gossip, error) {
	g := &Gossip{
		// memberlist refuses a known name at a new address, so each process has its own.
		id:           rand.Text(),
		peers:        newPeerTable(o),
		log:          o.Log,
		seedsChanged: make(chan struct{}, 1),
		stateChanged: make(chan struct{}, 1),
	}
	config, err := g.config(o, round)
	if err == nil {
		g.list, err = memberlist.Create(config)
	}
	if err != nil {
		return nil, fmt.Errorf("gossip on %s: %w", o.Address, err)
	}
	g.address = g.list.LocalNode().Address()

	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.announcer.Go(func() { repeat(ctx, g.stateChanged, g.announce) })
	// A dial cannot be cancelled, so Close does not wait for this one.
	go repeat(ctx, g.seedsChanged, g.rejoin)
	return g, nil
}

func (g *Gossip) config(o GossipOptions, round time.Duration) (*memberlist.Config, error) {
	if len(o.Keys) == 0 {
		return nil, errors.New("no key to encrypt with")
	}
	keyring, err := memberlist.NewKeyring(o.Keys, o.Keys[0])
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", o.Address)
	if err != nil {
		return nil, err
	}
	config := memberlist.DefaultLANConfig()
	config.Name, config.Label, config.Keyring = g.id, o.Label, keyring
	config.BindPort, config.AdvertisePort = address.Port, address.Port
	if address.IP != nil && !address.IP.IsUnspecified() {
		config.BindAddr, config.AdvertiseAddr = address.IP.String(), address.IP.String()
	}
	config.ProbeInterval, config.GossipInterval, config.PushPullInterval = round, round, syncEvery
	config.ProbeTimeout, config.TCPTimeout = pingTimeout, dialTimeout
	// A suspect has two rounds to answer, however few peers confirm the suspicion.
	config.SuspicionMult = 2
	// Compressing a packet of a hundred bytes takes a table of 64 KiB.
	config.EnableCompression = false
	config.Delegate, config.Events = g.peers, g.peers
	config.Logger = slog.NewLogLogger(o.Log.With("library", "memberlist").Handler(), slog.LevelDebug)
	return config, nil
}

// ID names this process among its peers.
func (g *Gossip) ID() string { return g.id }

// Address is where peers reach this process.
func (g *Gossip) Address() string { return g.address }

// SetSeeds says where peers should be. Any that is out of touch is dialled again and again,
// since memberlist does not recover from a long partition by itself.
func (g *Gossip) SetSeeds(addresses []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Equal(g.seeds, addresses) {
		g.seeds = slices.Clone(addresses)
		signal(g.seedsChanged)
	}
}

// SetState changes what this replica says of itself. It starts as Joining.
func (g *Gossip) SetState(state State) {
	if g.peers.setState(state) {
		signal(g.stateChanged)
	}
}

// Peers returns the replicas that seem alive, this one included, and those that lately stopped answering.
func (g *Gossip) Peers() []Peer { return g.peers.snapshot() }

// Changed receives after a peer appears or disappears, or its heavy shard changes.
func (g *Gossip) Changed() <-chan struct{} { return g.peers.changed }

// Close tells the peers that this replica is leaving, and stops listening.
func (g *Gossip) Close() error {
	g.stop()
	g.announcer.Wait()
	_ = g.list.Leave(noWait)
	g.spread()
	return g.list.Shutdown()
}

func (g *Gossip) announce() {
	before, after := g.peers.refreshSelf()
	if after != before {
		_ = g.list.UpdateNode(noWait)
	}
	// A new load is no reason to wake the peers.
	if before.Load = after.Load; after != before {
		g.spread()
	}
}

// spread sends the queued news without waiting for the next round: memberlist adds it to any ping.
func (g *Gossip) spread() {
	var pings sync.WaitGroup
	for _, peer := range g.Peers() {
		if address, err := netip.ParseAddrPort(peer.Address); err == nil && peer.ID != g.id && peer.LostAt.IsZero() {
			// A peer that misses it hears from the others.
			pings.Go(func() { _, _ = g.list.Ping(peer.ID, net.UDPAddrFromAddrPort(address)) })
		}
	}
	pings.Wait()
}

func (g *Gossip) rejoin() {
	g.mu.Lock()
	seeds := slices.Clone(g.seeds)
	g.mu.Unlock()
	peers := g.Peers()
	seeds = slices.DeleteFunc(seeds, func(seed string) bool {
		return seed == g.address || slices.ContainsFunc(peers, func(p Peer) bool { return p.Address == seed && p.LostAt.IsZero() })
	})
	if len(seeds) == 0 {
		return
	}
	if _, err := g.list.Join(seeds); err != nil {
		g.log.Debug("No seed answered", "seeds", seeds, "error", err)
	}
}

// repeat calls f when woken, and otherwise when the clock shows a multiple of refreshEvery, so as to share a wake-up with other timers.
func repeat(ctx context.Context, wake <-chan struct{}, f func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(refreshEvery - time.Duration(time.Now().UnixNano())%refreshEvery):
		}
		f()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
