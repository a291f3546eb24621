package shard

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var testKey = bytes.Repeat([]byte{1}, 32)

func options(name string) GossipOptions {
	return GossipOptions{
		Name: name, Address: "127.0.0.1:0", Label: "test", Keys: [][]byte{testKey},
		Load: func() int { return 7 }, Log: slog.New(slog.DiscardHandler),
	}
}

// start returns a member that ends as a crash would, unless the test closes it.
func start(t *testing.T, o GossipOptions) *Gossip {
	t.Helper()
	return startWithRounds(t, o, 2*pingTimeout)
}

func startWithRounds(t *testing.T, o GossipOptions, round time.Duration) *Gossip {
	t.Helper()
	g, err := startGossip(o, round)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { crash(g) })
	return g
}

func crash(g *Gossip) {
	g.stop()
	g.announcer.Wait()
	_ = g.list.Shutdown() // It never fails.
}

func awaitPeer(t *testing.T, g *Gossip, what string, matches func(Peer) bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !slices.ContainsFunc(g.Peers(), matches); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s among %+v", what, g.Peers())
		}
	}
}

func TestPeersLearnStateLoadAndFarewellBetweenRounds(t *testing.T) {
	t.Parallel()
	a, b := startWithRounds(t, options("a"), time.Hour), startWithRounds(t, options("b"), time.Hour)
	b.SetSeeds([]string{a.Address(), b.Address()})
	awaitPeer(t, b, "a", func(p Peer) bool { return p.ID == a.ID() })
	b.SetState(Ready)
	awaitPeer(t, a, "b's report", func(p Peer) bool { return p.Report == Report{Name: "b", State: Ready, Load: 7} })
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	awaitPeer(t, a, "b leave", func(p Peer) bool { return p.ID == b.ID() && !p.LostAt.IsZero() })
}

func TestPeersAreToldOfAHeavyShardBetweenRounds(t *testing.T) {
	t.Parallel()
	var heavy atomic.Bool
	o := options("b")
	o.HeavyShard = func() (int, bool) { return 0, heavy.Load() }
	a, b := startWithRounds(t, options("a"), time.Hour), startWithRounds(t, o, time.Hour)
	b.SetSeeds([]string{a.Address()})
	awaitPeer(t, b, "a", func(p Peer) bool { return p.ID == a.ID() })
	awaitPeer(t, a, "b", func(p Peer) bool { return p.ID == b.ID() })
	<-a.Changed()
	heavy.Store(true)
	signal(b.stateChanged)
	awaitPeer(t, a, "b's heavy shard", func(p Peer) bool { return p.Heavy })
	if len(a.Changed()) == 0 {
		t.Error("the change was not signalled")
	}
}

func TestASeedIsDialledAgainAfterACrash(t *testing.T) {
	t.Parallel()
	a, b := start(t, options("a")), start(t, options("b"))
	a.SetSeeds([]string{b.Address()})
	awaitPeer(t, a, "b", func(p Peer) bool { return p.ID == b.ID() })
	crash(b)
	awaitPeer(t, a, "b die", func(p Peer) bool { return p.ID == b.ID() && !p.LostAt.IsZero() })

	o := options("b")
	o.Address = b.Address()
	reborn := start(t, o)
	awaitPeer(t, a, "the new b", func(p Peer) bool { return p.ID == reborn.ID() })
}

func TestOnlyTheInstallationsKeyAndLabelAreAdmitted(t *testing.T) {
	t.Parallel()
	otherKey := bytes.Repeat([]byte{2}, 32)
	seedOptions := options("seed")
	seedOptions.Keys = append(seedOptions.Keys, bytes.Repeat([]byte{3}, 16))
	seed := start(t, seedOptions)
	for name, c := range map[string]struct {
		label string
		keys  [][]byte
		joins bool
	}{
		"another key":      {"test", [][]byte{otherKey}, false},
		"another label":    {"other", [][]byte{testKey}, false},
		"halfway rotation": {"test", [][]byte{seedOptions.Keys[1], testKey}, true},
	} {
		o := options(name)
		o.Label, o.Keys = c.label, c.keys
		if _, err := start(t, o).list.Join([]string{seed.Address()}); (err == nil) != c.joins {
			t.Errorf("%s: joining gave %v", name, err)
		}
	}

	o := options("no key")
	o.Keys = nil
	if _, err := StartGossip(o); err == nil {
		t.Error("gossip started in the clear")
	}
}

func TestAnOversizedReportIsLeftOut(t *testing.T) {
	t.Parallel()
	if peers := start(t, options(strings.Repeat("x", 600))).Peers(); len(peers) != 1 || peers[0].Name != "" {
		t.Errorf("got %+v", peers)
	}
}
