package controller

import (
	"context"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// limitReader reads each ConfigMap once.
type limitReader struct {
	kube       *store.Kube
	options    LockOptions
	configMaps map[[2]string]map[string]string
}

// read returns nil for a limit that is in a database, or that the caller may not read.
func (r limitReader) read(ctx context.Context, lock permit.Lock) *int {
	switch namespace, kind, name := lock.Parts(); {
	case lock.IsMutex():
		return new(1)
	case kind == permit.Semaphore:
		name, key, _ := strings.Cut(name, "/")
		return count(r.configMap(ctx, namespace, name)[key])
	case kind == permit.Parallelism:
		if namespace != "" {
			ns, err := r.kube.Core().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
			if err != nil {
				return nil
			}
			if own := count(ns.Labels[api.LabelParallelismLimit]); own != nil {
				return own
			}
		}
		cfg, _, err := config.Parse(r.configMap(ctx, r.options.ArgoNamespace, r.options.ConfigMap), config.Settings{})
		if err == nil && cfg.ParallelismIn(namespace) > 0 {
			return new(cfg.ParallelismIn(namespace))
		}
	}
	return nil
}

func (r limitReader) configMap(ctx context.Context, namespace, name string) map[string]string {
	key := [2]string{namespace, name}
	if _, read := r.configMaps[key]; !read {
		r.configMaps[key] = nil
		if configMap, err := r.kube.GetConfigMap(ctx, namespace, name); err == nil {
			r.configMaps[key] = configMap.Data
		}
	}
	return r.configMaps[key]
}

func count(text string) *int {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return nil
	}
	return new(int(n))
}
