package controller

import (
	"context"

	"oarlock.dev/oarlock/internal/peers"
)

// RunSimulated is Run for this repository's simulation, and no interface for other programs.
// It opens no socket and makes none of the start-up checks, so o.Shards must be set.
func RunSimulated(ctx context.Context, o Options, access peers.Access) error {
	if err := o.complete(); err != nil {
		return err
	}
	clients, err := newClients(o)
	if err != nil {
		return err
	}
	p := &process{Options: o, clients: clients, board: newBoard(o.Name, o.Log), etcd: access.Etcd, gossip: access.Gossip}
	defer p.close()
	if err := p.start(ctx, p.loadHost); err != nil || ctx.Err() != nil {
		return err
	}
	p.work(ctx, nil)
	return nil
}
