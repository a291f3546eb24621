package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
)

// A replica reads the desired state when a watch shows a change, and now and then in case the watch has stalled.
// Without a watch it polls. The fence holds however late it reads a change.
const (
	readWatchedModeEvery = 15 * time.Second
	pollModeEvery        = time.Second
)

// followMode calls read whenever the desired state may have changed, until ctx ends.
func (p *process) followMode(ctx context.Context, read func(context.Context) error) {
	sources := []types.NamespacedName{{Namespace: p.Namespace, Name: install.ConfigMap}}
	if ref := p.mode.splitRef; p.mode.split != nil {
		sources = append(sources, types.NamespacedName{Namespace: ref.Namespace(), Name: ref.Name()})
	}
	var watches sync.WaitGroup
	defer watches.Wait()
	var watched atomic.Int64
	changed := sleep.NewWakeUp()
	for _, source := range sources {
		p.watchConfigMap(ctx, &watches, source, sync.OnceFunc(func() { watched.Add(1) }), changed.Send)
	}

	for pause := pollModeEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(pause):
		}
		err := read(ctx)
		// A split that is being begun has no ConfigMap to watch yet.
		splitPending := p.mode.split == nil && p.desired.Load().Split != ""
		if pause = pollModeEvery; err == nil && !splitPending && int(watched.Load()) == len(sources) {
			pause = readWatchedModeEvery
		}
	}
}

// watchConfigMap calls listed once the watch is in place, and changed at each change. It gives up if it may not list
// the ConfigMap, as under the permissions of an earlier version.
func (p *process) watchConfigMap(ctx context.Context, group *sync.WaitGroup, name types.NamespacedName, listed, changed func()) {
	i := informer.ConfigMapsNamed(p.clients.own, name.Namespace, name.Name)
	i.OnList = func([]*corev1.ConfigMap, store.Version) {
		listed()
		changed()
	}
	i.OnUpdate = func(*corev1.ConfigMap) { changed() }
	i.OnDelete = i.OnUpdate
	i.StartIfAllowed(ctx, group, func(error) {})
}
