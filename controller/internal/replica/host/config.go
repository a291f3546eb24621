package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// LoadConfig reads Argo's ConfigMap for the first time, and returns its instance ID.
// A missing ConfigMap means the defaults.
func (h *Host) LoadConfig(ctx context.Context) (instanceID string, err error) {
	var data map[string]string
	configMap, err := h.kube.GetConfigMap(ctx, h.options.ArgoNamespace, h.options.ConfigMap)
	if err == nil {
		data = configMap.Data
	} else if !apierrors.IsNotFound(err) {
		return "", err
	}
	if err := h.configure(data); err != nil {
		return "", err
	}
	cfg := h.env.Config()
	h.namespace, h.instance = cmp.Or(h.options.Namespace, cfg.Namespace), cfg.InstanceID
	return h.instance, errors.Join(h.loadNamespaces(ctx), h.loadRepositories(ctx))
}

func (h *Host) configure(data map[string]string) error {
	cfg, warnings, err := config.Parse(data, h.options.Settings)
	if err != nil {
		return fmt.Errorf("ConfigMap %s/%s: %w", h.options.ArgoNamespace, h.options.ConfigMap, err)
	}
	metrics.Configure(cfg.Metrics, cfg.Argo)
	metrics.ZeroHostCounters()
	old := h.env.Config()
	if old != nil && (cfg.InstanceID != old.InstanceID || cfg.Namespace != old.Namespace) {
		h.options.Log.Warn("A new instanceID or namespace takes effect when the replica restarts")
		cfg.InstanceID, cfg.Namespace = old.InstanceID, old.Namespace
	}
	// Operators reload every workflow for a new Config, so an equal one is not worth it.
	if reflect.DeepEqual(cfg, old) {
		return nil
	}
	for _, warning := range warnings {
		h.options.Log.Warn("Setting not carried out", "configMap", h.options.ConfigMap, "warning", warning)
	}
	h.env.setShared(cfg)
	// Workflows that run must be counted against a new limit, and those that wait may be free to go.
	if old != nil && (cfg.Parallelism != old.Parallelism || cfg.NamespaceParallelism != old.NamespaceParallelism) {
		for _, r := range h.running() {
			r.wake(r.operator.Known())
		}
	}
	return nil
}

// configMap reloads the settings when they change. A bad edit leaves the last good ones in force. So does
// a deletion, which is often half of a replacement: the defaults have no limits and no database.
func (h *Host) configMap() informer[*corev1.ConfigMap] {
	seen := func(configMap *corev1.ConfigMap) {
		if err := h.configure(configMap.Data); err != nil {
			h.options.Log.Error("Keeping the previous settings", "error", err)
		}
	}
	i := h.configMaps(h.options.ArgoNamespace, h.options.ConfigMap)
	i.seen = seen
	i.left = func(*corev1.ConfigMap) { h.options.Log.Warn("Keeping the settings of a deleted ConfigMap") }
	i.listed = func(all []*corev1.ConfigMap, _ store.Version) {
		if len(all) > 0 {
			seen(all[0])
		}
	}
	return i
}

// MetricsConfig returns Argo's setting of that name, once LoadConfig has succeeded.
func (h *Host) MetricsConfig() config.Metrics { return h.env.Config().Metrics }
