package controller

import (
	"context"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/migrate/mover"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

// stepTimeout bounds one step of a move, which may read every unfinished workflow.
const stepTimeout = 5 * time.Minute

// argoLease returns the Lease under which the replicas work. In a split it is one that Argo does not use.
func (p *process) argoLease() *replica.ArgoLease {
	lease := &replica.ArgoLease{
		Leases:   p.clients.own.Leases(p.ArgoNamespace),
		Name:     install.ArgoLeaseName(p.settings.Config().InstanceID),
		Identity: install.LeaseHolderPrefix + p.Namespace,
		// Argo may have granted locks that etcd knows nothing of, so every shard must restore its permits again.
		BeforeTaking: func(ctx context.Context) error {
			_, err := p.etcd.Delete(ctx, strings.TrimSuffix(p.Etcd.Prefix, "/")+"/"+locks.RestoredFolder, clientv3.WithPrefix())
			return err
		},
	}
	if state := p.mode.split; state != nil && !state.HoldsLease {
		lease.Leases, lease.Name = p.clients.own.Leases(p.Namespace), install.SplitLease
	}
	return lease
}

// watchArgo keeps the replica from working while Argo's controller may be doing the same work.
func (p *process) watchArgo(ctx context.Context, group *sync.WaitGroup, lease *replica.ArgoLease) {
	source := p.settings.Source()
	watcher := &argowatch.Watcher{
		Split: p.mode.split, UsesDefaults: p.settings.Missing, ExpectsArgo: p.namesConfigMap(),
		Finder: argowatch.Finder{
			Kube: p.settings.Kube, ArgoNamespace: p.ArgoNamespace, ConfigMap: p.ConfigMap,
			ManagedNamespace: source.Namespace, InstanceID: source.InstanceID,
		},
	}
	check := func(context.Context, argowatch.Hold) error { return nil }
	if !p.SkipArgoCheck {
		check, lease.Changed = watcher.Check, watcher.Start(ctx, group)
	}
	lease.Check = func(ctx context.Context, hold argowatch.Hold) error {
		if !hold.Ours() && p.mode.split == nil && p.desired.Load().WantsSplit() {
			return argowatch.WaitError("the split with Argo is being set up")
		}
		return check(ctx, hold)
	}
}

// moveNamespaces does the replica's part in a split until ctx ends: any replica begins one, and the leader moves it on.
func (p *process) moveNamespaces(ctx context.Context) {
	source := p.settings.Source()
	m := &mover.Mover{Kube: p.settings.Kube, Namespace: p.Namespace, Settings: &split.Settings{
		Installation: p.Namespace, Image: p.Pods.HelperImage, ArgoConfigMap: p.ConfigMap, InstanceID: source.InstanceID,
		ManagedNamespace: source.Namespace, BareLockHolders: p.flags.Argo.BareLockHolders, SkipArgoCheck: p.SkipArgoCheck,
	}}
	defer p.status.moveWaits.Store(0)
	for logged := ""; sleep.For(ctx, mover.StepEvery); {
		waits, err := p.stepMove(ctx, m)
		if err != nil && ctx.Err() == nil {
			waits++
			if err.Error() != logged {
				logged = err.Error()
				p.Log.Warn("Cannot move namespaces; trying again", "error", err)
			}
		}
		p.status.moveWaits.Store(int64(waits))
		if moving := p.mode.split != nil && p.status.read().Leader; !moving && err == nil {
			sleep.Until(ctx, p.moveDue)
		}
	}
}

// stepMove returns how many things wait for a move.
func (p *process) stepMove(ctx context.Context, m *mover.Mover) (waits int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	desired, status := p.desired.Load(), p.status.read()
	if status.ForArgo != desired.Waiting && (status.Standby || status.Leader) {
		// It is only for people to read, so the permissions of an earlier version may do without it.
		_, _ = install.ChangeDesiredState(ctx, p.clients.own, p.Namespace, func(d *install.DesiredState) error {
			d.Waiting = status.ForArgo
			return nil
		})
	}
	misplaced := false
	if state := p.mode.split; state != nil && status.Leader {
		// The split was begun under values that have been corrected since.
		misplaced = p.mode.splitRef != install.SplitOf(p.ArgoNamespace, m.Settings.InstanceID) && state.ForOarlock().All(split.Argo)
	}
	switch {
	case (p.mode.split == nil || misplaced) && desired.WantsSplit() && desired.Release == install.Working:
		return 0, mover.Begin(ctx, p.settings.Kube, p.ArgoNamespace, *m.Settings)
	case p.mode.split == nil || !status.Leader:
		return 0, nil
	}
	state, err := m.Step(ctx)
	if state == nil {
		return 0, err
	}
	return len(state.Waits), err
}
