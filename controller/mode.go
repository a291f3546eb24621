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
	// readModeEvery is how often a replica reads the installation's desired state. The fence holds however late it reads a change.
	readModeEvery   = time.Second
	readModeTimeout = 3 * time.Second
)

// A mode is what the installation's desired state asks of one replica. The commands reshard, drain and release change it.
type mode struct {
	shards   int
	handBack install.Stage
	drained  bool
}

func (p *process) readMode(ctx context.Context) (mode, error) {
	ctx, cancel := context.WithTimeout(ctx, readModeTimeout)
	defer cancel()
	desired, err := install.ReadDesiredState(ctx, p.clients.own, p.Namespace)
	return mode{desired.Shards, desired.Release, slices.Contains(desired.Drained, p.Name)}, err
}

func (p *process) setMode(next mode) {
	if next != p.mode {
		p.mode, p.settings = next, nil
		p.status.shards.Store(int64(next.shards))
	}
}

// serve runs one mode after another until ctx ends. Between two, the replica leaves the others and
// starts afresh, so that no watch, cache or term outlives the mode that it was made for.
func (p *process) serve(ctx context.Context) {
	for ctx.Err() == nil {
		p.runMode(ctx)
		p.settings = nil
		_ = p.retry(ctx, p.enterNextMode) // Only the first mode can have the wrong shard count.
	}
}

func (p *process) enterNextMode(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	next, err := p.readMode(ctx)
	if err != nil {
		return err
	}
	p.Log.Info("New desired state", "shards", next.shards, "release", next.handBack, "drained", next.drained)
	p.setMode(next)
	return p.loadSettings(ctx)
}

// runMode does what the mode asks for, until ctx ends or the desired state asks for another mode.
func (p *process) runMode(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	unchanged := func(ctx context.Context) (bool, error) {
		latest, err := p.readMode(ctx)
		if err == nil && latest != p.mode {
			end()
		}
		return err == nil && latest == p.mode, err
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer end()
	reader.Go(func() {
		for sleep.For(ctx, readModeEvery) {
			_, _ = unchanged(ctx) // After an error, the mode stays as it is.
		}
	})

	switch stage := p.mode.handBack; {
	case stage == install.Stopped:
		p.showIdle("handing the workflows back")
		p.argoLease().Keep(ctx, func(error) {})
	case stage != install.Working && stage != install.Finishing:
		p.showIdle(fmt.Sprintf("%s; `oarlock release --undo` takes the workflows again", stage))
		<-ctx.Done()
	case p.mode.drained:
		p.showIdle("drained; `oarlock drain --undo " + p.Name + "` brings it back")
		<-ctx.Done()
	default:
		p.workShards(ctx, unchanged)
	}
}

func (p *process) showIdle(why string) {
	p.gossip.SetState(shard.Leaving)
	p.status.update(replica.Status{State: shard.Leaving, Working: []int{}, Waiting: why})
}
