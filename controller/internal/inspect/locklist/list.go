package locklist

import (
	"context"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks/limits"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Options say which locks to list.
type Options struct {
	// Namespace leaves out the locks that neither lie in it nor are used from it. Empty means all.
	Namespace string
	// Fallback is the one namespace to read if the caller may not read all.
	Fallback string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap, for the limits on parallelism.
	ArgoNamespace, ConfigMap string
}

// List returns the locks that are held or waited for, with their limits. partial says that only o.Fallback could be read.
func List(ctx context.Context, cluster *rest.Config, o Options) (locks []*Lock, partial bool, err error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, false, err
	}
	reader := limits.NewReader(kube.GetConfigMap)
	listing, err := o.read(ctx, kube, reader)
	if err != nil {
		return nil, false, err
	}
	locks = []*Lock{}
	for _, id := range slices.Sorted(maps.Keys(listing.locks)) {
		if lock := listing.locks[id]; o.Namespace == "" || lock.concerns(o.Namespace) {
			lock.Limit = o.readLimit(ctx, kube, reader, id)
			locks = append(locks, lock)
		}
	}
	return locks, listing.partial, nil
}

// concerns reports whether the lock lies in a namespace, or is used from it.
func (l *Lock) concerns(namespace string) bool {
	home, _, _ := l.id.Parts()
	return home == namespace ||
		slices.ContainsFunc(l.Holders, func(h Holder) bool { return h.Namespace == namespace }) ||
		slices.ContainsFunc(l.Queue, func(w Waiter) bool { return w.Namespace == namespace })
}

// readLimit returns nil for a limit that is in a database, or that the caller may not read.
func (o Options) readLimit(ctx context.Context, kube *store.Kube, reader *limits.Reader, lock permit.Lock) *int {
	namespace, kind, _ := lock.Parts()
	switch {
	case lock.IsMutex():
		return new(1)
	case kind == permit.Semaphore:
		if limit, err := reader.Semaphore(ctx, lock); err == nil {
			return &limit
		}
	case kind == permit.Parallelism:
		// A namespace's own label wins over Argo's ConfigMap.
		if namespace != "" {
			ns, err := kube.Core().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
			if err != nil {
				return nil
			}
			if own, err := strconv.ParseUint(ns.Labels[api.LabelParallelismLimit], 10, 31); err == nil {
				return new(int(own))
			}
		}
		configMap, err := reader.ConfigMap(ctx, o.ArgoNamespace, o.ConfigMap)
		if err != nil {
			return nil
		}
		if cfg, _, err := config.Parse(configMap.Data, config.Settings{}); err == nil && cfg.ParallelismIn(namespace) > 0 {
			return new(cfg.ParallelismIn(namespace))
		}
	}
	return nil
}
