package host

import (
	"context"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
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
	for i := range list.Items {
		h.readLimit(&list.Items[i])
	}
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
		seen: h.readLimit,
		left: func(ns *corev1.Namespace) { h.setLimit(ns.Name, false, 0) },
		listed: func(all []*corev1.Namespace, _ store.Version) {
			listed := map[string]bool{}
			for _, ns := range all {
				listed[ns.Name] = true
				h.readLimit(ns)
			}
			for _, namespace := range h.env.unlisted(listed) {
				h.setLimit(namespace, false, 0)
			}
		},
	}.start(ctx, group)
}

func (h *Host) readLimit(ns *corev1.Namespace) {
	limit, err := strconv.ParseUint(ns.Labels[api.LabelParallelismLimit], 10, 31)
	if err != nil {
		limit = 0
		h.options.Log.Warn("Ignoring a label that is not a whole number", "namespace", ns.Name, "label", api.LabelParallelismLimit)
	}
	h.setLimit(ns.Name, err == nil, int(limit))
}

// setLimit wakes the namespace's workflows if its limit changes: those that run must be counted against it, and those that wait may be free to go.
func (h *Host) setLimit(namespace string, has bool, limit int) {
	if h.env.edit(namespace, func(own *additions) { own.hasLimit, own.limit = has, limit }) {
		for _, r := range h.running() {
			r.wake(r.operator.KnownIn(namespace))
		}
	}
}
