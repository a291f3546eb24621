package host

import (
	"context"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

// loadNamespaces reads the namespaces' own limits for the first time, before any workflow could pass one.
func (h *Host) loadNamespaces(ctx context.Context) error {
	if h.options.Namespace != "" {
		return nil
	}
	list, err := h.kube.Core().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: api.LabelParallelismLimit})
	if err != nil {
		return err
	}
	h.editLimits(func(limits map[string]int) {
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
		name: "namespaces", labels: api.LabelParallelismLimit, list: untyped(client.List), watch: client.Watch,
		seen: func(ns *corev1.Namespace) { h.editLimits(func(limits map[string]int) { h.readLimit(limits, ns) }) },
		left: func(ns *corev1.Namespace) { h.editLimits(func(limits map[string]int) { delete(limits, ns.Name) }) },
		listed: func(all []*corev1.Namespace, _ store.Version) {
			h.editLimits(func(limits map[string]int) {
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

func (h *Host) editLimits(change func(limits map[string]int)) {
	field := func(cfg *config.Config) *map[string]int { return &cfg.NamespaceOverrides }
	h.publish(func(old *config.Config) *config.Config { return amended(old, field, change) })
}
