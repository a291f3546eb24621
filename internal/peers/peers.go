// Package peers names the two ways in which a replica reaches the others, so that
// the simulation can put its own in their place.
package peers

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/shard"
)

// Access is a replica's connection to its peers.
type Access struct {
	Etcd   *clientv3.Client
	Gossip Gossip
}

// Gossip is what a running replica uses of [shard.Gossip].
type Gossip interface {
	ID() string
	Address() string
	SetSeeds(addresses []string)
	SetState(state shard.State)
	Peers() []shard.Peer
	Changed() <-chan struct{}
	Close() error
}
