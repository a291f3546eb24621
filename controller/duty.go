package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/shard"
)

const (
	// ordersEvery is how often a replica reads its orders. Nothing unsafe follows from reading them late.
	ordersEvery   = time.Second
	ordersTimeout = 3 * time.Second
)

// A duty is what the installation's orders ask of one replica.
type duty struct {
	shards  int
	release install.Stage
	drained bool
}

func (p *process) readDuty(ctx context.Context) (duty, error) {
	ctx, cancel := context.WithTimeout(ctx, ordersTimeout)
	defer cancel()
	orders, err := install.ReadDesiredState(ctx, p.clients.own, p.Namespace)
	return duty{orders.Shards, orders.Release, slices.Contains(orders.Drained, p.Name)}, err
}

// serve does one duty after another until ctx ends. Between two the replica leaves the others
// and starts afresh, so that no watch, cache or term outlives the orders that it was made under.
func (p *process) serve(ctx context.Context) {
	for ctx.Err() == nil {
		p.perform(ctx)
		p.host = nil
		_ = p.start(ctx, p.takeNextDuty) // Only a first start can fail.
	}
}

func (p *process) takeNextDuty(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	next, err := p.readDuty(ctx)
	if err != nil {
		return err
	}
	p.Log.Info("New orders", "shards", next.shards, "release", next.release, "drained", next.drained)
	p.assume(next)
	return p.loadHost(ctx)
}

func (p *process) assume(next duty) {
	if next != p.duty {
		p.duty, p.Shards, p.host = next, next.shards, nil
		p.board.recount(p.Shards)
	}
}

// perform returns when ctx or the duty has ended.
func (p *process) perform(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	stands := func(ctx context.Context) (bool, error) {
		now, err := p.readDuty(ctx)
		if err == nil && now != p.duty {
			end()
		}
		return err == nil && now == p.duty, err
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer end()
	reader.Go(func() {
		for sleep.For(ctx, ordersEvery) {
			_, _ = stands(ctx) // The last orders hold until others are read.
		}
	})

	switch d := p.duty; {
	case d.release == install.Stopped:
		p.idle("handing the workflows back")
		p.argoLease().Keep(ctx, func(error) {})
	case d.release != install.Working && d.release != install.Finishing:
		p.idle(fmt.Sprintf("%s; `oarlock release --undo` takes the workflows again", d.release))
		<-ctx.Done()
	case d.drained:
		p.idle("drained; `oarlock drain --undo " + p.Name + "` brings it back")
		<-ctx.Done()
	default:
		p.work(ctx, stands)
	}
}

func (p *process) idle(why string) {
	p.gossip.SetState(shard.Leaving)
	p.board.post(replica.Status{State: shard.Leaving, Working: []int{}, Waiting: why})
}
