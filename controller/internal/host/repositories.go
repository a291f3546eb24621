package host

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
)

// repositories follows which namespaces have artifact repositories of their own. One may ask for
// every log, and this spares the workflows of all other namespaces a request to find that out.
func (h *Host) repositories() informer[*corev1.ConfigMap] {
	client := h.kube.Core().ConfigMaps(h.namespace)
	edit := func(change func(has map[string]bool)) {
		h.publish(func(old *config.Config) *config.Config {
			has := map[string]bool{}
			maps.Copy(has, old.HasRepositories)
			if change(has); maps.Equal(has, old.HasRepositories) {
				return old
			}
			cfg := *old
			cfg.HasRepositories = has
			return &cfg
		})
	}
	return informer[*corev1.ConfigMap]{
		name: "repositories", fields: fields.OneTermEqualSelector(metav1.ObjectNameField, storage.RepositoriesConfigMap).String(),
		watch: client.Watch,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		seen: func(c *corev1.ConfigMap) { edit(func(has map[string]bool) { has[c.Namespace] = true }) },
		left: func(c *corev1.ConfigMap) { edit(func(has map[string]bool) { delete(has, c.Namespace) }) },
		listed: func(all []*corev1.ConfigMap, _ store.Version) {
			edit(func(has map[string]bool) {
				clear(has)
				for _, c := range all {
					has[c.Namespace] = true
				}
			})
		},
	}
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
