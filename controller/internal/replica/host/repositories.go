package host

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/store"
)

// repositories follows which namespaces have artifact repositories of their own. One may ask for
// every log, and this spares the workflows of all other namespaces a request to find that out.
func (h *Host) repositories() informer[*corev1.ConfigMap] {
	i := h.configMaps(h.namespace, storage.RepositoriesConfigMap)
	set := func(namespace string, has bool) {
		h.env.edit(namespace, func(own *additions) { own.hasRepositories = has })
	}
	i.seen = func(c *corev1.ConfigMap) { set(c.Namespace, true) }
	i.left = func(c *corev1.ConfigMap) { set(c.Namespace, false) }
	i.listed = func(all []*corev1.ConfigMap, _ store.Version) {
		listed := map[string]bool{}
		for _, c := range all {
			listed[c.Namespace] = true
			set(c.Namespace, true)
		}
		for _, namespace := range h.env.unlisted(listed) {
			set(namespace, false)
		}
	}
	return i
}

// loadRepositories makes the first list, before any step could start without its log being kept.
func (h *Host) loadRepositories(ctx context.Context) error {
	watcher := h.repositories()
	list, err := h.kube.Core().ConfigMaps(h.namespace).List(ctx, metav1.ListOptions{FieldSelector: watcher.fields})
	if err != nil {
		return err
	}
	for i := range list.Items {
		watcher.seen(&list.Items[i])
	}
	return nil
}
