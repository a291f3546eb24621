package host

import (
	"context"
	"maps"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

// publish puts new settings in force: those that edit makes of the present ones, which may be nil.
func (h *Host) publish(edit func(old *config.Config) *config.Config) {
	h.publishing.Lock()
	old := h.env.Config()
	cfg := edit(old)
	h.env.config.Store(cfg)
	h.publishing.Unlock()

	// Workflows that run must be counted against a new limit, and those that wait may be free to go.
	if old != nil && (cfg.Parallelism != old.Parallelism || cfg.NamespaceParallelism != old.NamespaceParallelism ||
		!maps.Equal(cfg.NamespaceOverrides, old.NamespaceOverrides)) {
		for _, r := range h.running() {
			var affected []store.Key
			for _, key := range r.operator.Known() {
				if cfg.Parallelism != old.Parallelism || cfg.ParallelismIn(key.Namespace) != old.ParallelismIn(key.Namespace) {
					affected = append(affected, key)
				}
			}
			r.wake(affected)
		}
	}
}

// loadNamespaces reads the namespaces' own limits for the first time, before any workflow could pass one.
func (h *Host) loadNamespaces(ctx context.Context) error {
	if h.options.Namespace != "" {
		return nil
	}
	list, err := h.kube.Core().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: api.LabelParallelismLimit})
	if err != nil {
		return err
	}
	h.override(func(limits map[string]int) {
		for i := range list.Items {
			h.readLimit(limits, &list.Items[i])
		}
	})
	return nil
}

// watchNamespaces follows their limits. A namespaced installation has no right to.
func (h *Host) watchNamespaces(ctx context.Context, group *sync.WaitGroup) {
	if h.options.Namespace != "" {
		return
	}
	client := h.kube.Core().Namespaces()
	informer[*corev1.Namespace]{
		name: "namespaces", labels: api.LabelParallelismLimit, watch: client.Watch,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		seen: func(ns *corev1.Namespace) { h.override(func(limits map[string]int) { h.readLimit(limits, ns) }) },
		left: func(ns *corev1.Namespace) { h.override(func(limits map[string]int) { delete(limits, ns.Name) }) },
		listed: func(all []*corev1.Namespace, _ store.Version) {
			h.override(func(limits map[string]int) {
				clear(limits)
				for _, ns := range all {
					h.readLimit(limits, ns)
				}
			})
		},
	}.start(ctx, group)
}

func (h *Host) readLimit(limits map[string]int, ns *corev1.Namespace) {
	limit, err := strconv.ParseUint(ns.Labels[api.LabelParallelismLimit], 10, 31)
	if limits[ns.Name] = int(limit); err != nil {
		delete(limits, ns.Name)
		h.options.Log.Warn("Ignoring a label that is not a whole number", "namespace", ns.Name, "label", api.LabelParallelismLimit)
	}
}

// override edits the namespaces' limits.
func (h *Host) override(edit func(limits map[string]int)) {
	h.publish(func(old *config.Config) *config.Config {
		limits := map[string]int{}
		maps.Copy(limits, old.NamespaceOverrides)
		if edit(limits); maps.Equal(limits, old.NamespaceOverrides) {
			return old
		}
		cfg := *old
		cfg.NamespaceOverrides = limits
		return &cfg
	})
}
