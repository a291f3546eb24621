package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// refreshEvery is how often a replica gossips its load, and dials the seeds that it is not in touch with.
	refreshEvery = 2 * time.Second
	// probeEvery is half of memberlist's default, so that a dead peer can be suspected before its lease runs out.
	probeEvery = 500 * time.Millisecond
	// dialTimeout bounds each exchange with a seed. They are dialled one by one.
	dialTimeout = 2 * time.Second
	// leaveWait covers one round of gossip.
	leaveWait = 250 * time.Millisecond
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
	Log  *slog.Logger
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
func StartGossip(o GossipOptions) (*Gossip, error) {
	g := &Gossip{
		// memberlist refuses a known name at a new address, so each process has its own.
		id:           rand.Text(),
		peers:        newPeerTable(o.Name, o.Load),
		log:          o.Log,
		seedsChanged: make(chan struct{}, 1),
		stateChanged: make(chan struct{}, 1),
	}
	config, err := g.config(o)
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

func (g *Gossip) config(o GossipOptions) (*memberlist.Config, error) {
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
	config.ProbeInterval, config.ProbeTimeout, config.TCPTimeout = probeEvery, probeEvery/2, dialTimeout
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

// Changed receives after a peer appears or disappears.
func (g *Gossip) Changed() <-chan struct{} { return g.peers.changed }

// Close tells the peers that this replica is leaving, and stops listening.
func (g *Gossip) Close() error {
	g.stop()
	g.announcer.Wait()
	if err := g.list.Leave(leaveWait); err != nil {
		g.log.Debug("Not every peer heard that this replica is leaving", "error", err)
	}
	return g.list.Shutdown()
}

func (g *Gossip) announce() {
	if g.peers.refreshSelf() {
		// The update stays queued after the wait times out. Zero would wait for ever.
		_ = g.list.UpdateNode(time.Nanosecond)
	}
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

// repeat calls f when woken, and otherwise every refreshEvery.
func repeat(ctx context.Context, wake <-chan struct{}, f func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(refreshEvery):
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
