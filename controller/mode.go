package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
	"oarlock.dev/oarlock/shard"
)

const (
	readModeTimeout = 3 * time.Second
	// longestAdoption is how long after an adoption began a replica that starts is taken to be part of it.
	longestAdoption = 10 * time.Minute
)

// A mode is what the installation's desired state asks of one replica. The commands reshard, drain and release change it,
// and so does a move of namespaces.
type mode struct {
	shards   int
	handBack install.Stage
	drained  bool
	// split is nil unless the installation is split with Argo.
	split    *split.State
	splitRef install.SplitRef
}

// equal leaves out what in a split does not concern the replicas' work.
func (m mode) equal(other mode) bool {
	a, b := m.split, other.split
	sameSplit := a == b || a != nil && b != nil && m.splitRef == other.splitRef &&
		maps.Equal(a.ForOarlock(), b.ForOarlock()) && a.Adopted == b.Adopted && a.HoldsLease == b.HoldsLease
	return sameSplit && m.shards == other.shards && m.handBack == other.handBack && m.drained == other.drained
}

// attendedSince returns since when a missed scheduled time is still to be started. That includes the time that an adoption
// has just taken, in which neither controller started any.
func (m mode) attendedSince(upSince time.Time) time.Time {
	if m.split != nil && upSince.Sub(m.split.AdoptingSince) < longestAdoption {
		return m.split.AdoptingSince
	}
	return upSince
}

func (p *process) readMode(ctx context.Context) (mode, error) {
	ctx, cancel := context.WithTimeout(ctx, readModeTimeout)
	defer cancel()
	desired, err := install.ReadDesiredState(ctx, p.clients.own, p.Namespace)
	if err != nil {
		return mode{}, err
	}
	m := mode{shards: desired.Shards, handBack: desired.Release, drained: slices.Contains(desired.Drained, p.Name), splitRef: desired.Split}
	if m.handBack == install.Returning {
		m.handBack = install.Working
	}
	if desired.Split != "" {
		// If its ConfigMap has been deleted, the split is begun afresh.
		if m.split, _, err = desired.Split.Read(ctx, p.clients.own); err != nil && !apierrors.IsNotFound(err) {
			return mode{}, err
		}
	}
	p.desired.Store(&desired)
	p.moveDue.Send()
	return m, nil
}

func (p *process) setMode(next mode) {
	if !next.equal(p.mode) {
		p.mode, p.settings = next, nil
		p.status.shards.Store(int64(next.shards))
	}
}

// serve runs one mode after another until ctx ends. Between two, the replica leaves the others and
// starts afresh, so that no watch, cache or term outlives the mode that it was made for.
func (p *process) serve(ctx context.Context) {
	defer p.eventSenders.Wait()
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
	p.Log.Info("New desired state", "shards", next.shards, "release", next.handBack, "drained", next.drained,
		"namespaces", next.split.ForOarlock())
	p.setMode(next)
	return p.loadSettings(ctx)
}

// runMode does what the mode asks for, until ctx ends or the desired state asks for another mode.
func (p *process) runMode(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	unchanged := func(ctx context.Context) (bool, error) {
		latest, err := p.readMode(ctx)
		if err == nil && !latest.equal(p.mode) {
			end()
		}
		return err == nil && latest.equal(p.mode), err
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer end()
	reader.Go(func() {
		p.followMode(ctx, func(ctx context.Context) error {
			_, err := unchanged(ctx) // After an error, the mode stays as it is.
			return err
		})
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
	p.status.update(replica.Status{State: shard.Leaving, Working: []int{}, Waiting: why, Standby: true})
}
