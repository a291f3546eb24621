package e2e

import (
	"log/slog"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/rig"
)

func TestAPeerWithoutTheGossipKeyCannotJoin(t *testing.T) {
	replica := cluster.Fleet(t).Running()[0]
	secret, err := cluster.Kube.CoreV1().Secrets(local.Namespace).Get(t.Context(), install.GossipSecret, metav1.GetOptions{})
	rig.Check(t, err)
	var seeds []string
	for _, peer := range replica.Status().Peers {
		if peer.LostAt.IsZero() {
			seeds = append(seeds, peer.Address)
		}
	}
	join := func(name string, key []byte) *shard.Gossip {
		g, err := shard.StartGossip(shard.GossipOptions{
			Name: name, Address: "127.0.0.1:0", Label: "oarlock/" + local.Namespace, Keys: [][]byte{key},
			Load: func() int { return 0 }, Log: slog.New(slog.DiscardHandler),
		})
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, g.Close()) })
		g.SetSeeds(seeds)
		return g
	}
	known := func(g *shard.Gossip) bool {
		return slices.ContainsFunc(replica.Status().Peers, func(p shard.Peer) bool { return p.ID == g.ID() })
	}

	// The friend comes second and differs only in its key.
	stranger := join("stranger", make([]byte, len(secret.Data["key"])))
	friend := join("friend", secret.Data["key"])
	rig.Await(t, "a peer with the key to join", func() bool { return known(friend) && len(friend.Peers()) > 1 })
	if known(stranger) || len(stranger.Peers()) > 1 {
		t.Errorf("a peer without the key has joined, and sees %+v", stranger.Peers())
	}
}
