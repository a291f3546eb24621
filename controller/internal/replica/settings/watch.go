package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Load reads all three sources, so that no workflow can exceed a limit or start a step whose log should be kept
// before the watches have begun. A missing ConfigMap means the defaults, unless it is required.
func (s *Store) Load(ctx context.Context) error {
	var data map[string]string
	configMap, err := s.Kube.GetConfigMap(ctx, s.Flags.ArgoNamespace, s.ConfigMap)
	switch s.Missing = apierrors.IsNotFound(err); {
	case err == nil:
		data = configMap.Data
	case !s.Missing:
		return err
	case s.Required:
		return fmt.Errorf("there is no ConfigMap %s/%s, which is to hold the settings: `oarlock doctor` finds Argo's, "+
			"and an empty one gives the defaults", s.Flags.ArgoNamespace, s.ConfigMap)
	}
	nothingRunsYet := func(string) {}
	if err = s.apply(data, nothingRunsYet); err != nil {
		return err
	}
	if s.ManagedNamespace == "" {
		err = s.limits(nothingRunsYet).ListOnce(ctx)
	}
	return errors.Join(err, s.repositories().ListOnce(ctx))
}

// Watch follows the sources in the group until ctx ends. It calls limitChanged after a limit on parallelism has changed,
// with the namespace that the limit is for, or with "" if it concerns them all.
func (s *Store) Watch(ctx context.Context, group *sync.WaitGroup, limitChanged func(namespace string)) {
	s.argoConfigMap(limitChanged).Start(ctx, group)
	if s.ManagedNamespace == "" {
		s.limits(limitChanged).Start(ctx, group)
	}
	s.repositories().Start(ctx, group)
}

// apply puts the data of Argo's ConfigMap in force.
func (s *Store) apply(data map[string]string, limitChanged func(namespace string)) error {
	cfg, warnings, err := config.Parse(data, s.Flags)
	if err != nil {
		return fmt.Errorf("ConfigMap %s/%s: %w", s.Flags.ArgoNamespace, s.ConfigMap, err)
	}
	metrics.Configure(cfg.Metrics, cfg.Argo)
	old := s.Config()
	if old != nil && (cfg.InstanceID != old.InstanceID || cfg.Namespace != old.Namespace) {
		s.Log.Warn("A new instanceID or namespace takes effect when the replica restarts")
		cfg.InstanceID, cfg.Namespace = old.InstanceID, old.Namespace
	}
	// A new Config makes the reconcilers decode every workflow again, so an equal one is not worth publishing.
	if reflect.DeepEqual(cfg, old) {
		return nil
	}
	for _, warning := range warnings {
		s.Log.Warn("Setting not carried out", "configMap", s.ConfigMap, "warning", warning)
	}
	s.setShared(cfg)
	if old != nil && (cfg.Parallelism != old.Parallelism || cfg.NamespaceParallelism != old.NamespaceParallelism) {
		limitChanged("")
	}
	return nil
}

// argoConfigMap reloads the settings when they change. A bad edit leaves the last good ones in force. So does a deletion,
// which is often the first half of a replacement: falling back to the defaults would lift every limit and drop the database.
func (s *Store) argoConfigMap(limitChanged func(namespace string)) informer.Informer[*corev1.ConfigMap] {
	i := informer.ConfigMapsNamed(s.Kube.Core(), s.Flags.ArgoNamespace, s.ConfigMap)
	i.OnUpdate = func(configMap *corev1.ConfigMap) {
		if err := s.apply(configMap.Data, limitChanged); err != nil {
			s.Log.Error("Keeping the previous settings", "error", err)
		}
	}
	i.OnDelete = func(*corev1.ConfigMap) { s.Log.Warn("Keeping the settings of a deleted ConfigMap") }
	i.OnList = func(all []*corev1.ConfigMap, _ store.Version) {
		if len(all) > 0 {
			i.OnUpdate(all[0])
		}
	}
	return i
}

// limits follows the namespaces that have a limit on parallelism of their own.
func (s *Store) limits(limitChanged func(namespace string)) informer.Informer[*corev1.Namespace] {
	i := informer.Typed("namespaces", s.Kube.Core().Namespaces())
	i.Labels = api.LabelParallelismLimit
	return perNamespace(s, i, func(namespace string, ns *corev1.Namespace) {
		var next additions
		if ns != nil {
			if limit, err := strconv.ParseUint(ns.Labels[api.LabelParallelismLimit], 10, 31); err == nil {
				next.hasLimit, next.limit = true, int(limit)
			} else {
				s.Log.Warn("Ignoring a label that is not a whole number", "namespace", namespace, "label", api.LabelParallelismLimit)
			}
		}
		if s.edit(namespace, func(own *additions) { own.hasLimit, own.limit = next.hasLimit, next.limit }) {
			limitChanged(namespace)
		}
	})
}

// repositories follows which namespaces have artifact repositories of their own. Such a repository may ask for every log
// to be kept. Knowing where there is none spares the workflows of all other namespaces a request to find that out.
func (s *Store) repositories() informer.Informer[*corev1.ConfigMap] {
	i := informer.ConfigMapsNamed(s.Kube.Core(), s.Source().Namespace, storage.RepositoriesConfigMap)
	return perNamespace(s, i, func(namespace string, configMap *corev1.ConfigMap) {
		s.edit(namespace, func(own *additions) { own.hasRepositories = configMap != nil })
	})
}

type object interface {
	runtime.Object
	metav1.Object
}

// perNamespace gives handlers to an informer that matches at most one object for each namespace: one inside it, or the
// Namespace itself. They call set with that object, or with nil once the namespace has none.
func perNamespace[T object](s *Store, i informer.Informer[T], set func(namespace string, o T)) informer.Informer[T] {
	var none T
	namespaceOf := func(o T) string { return cmp.Or(o.GetNamespace(), o.GetName()) }
	i.OnUpdate = func(o T) { set(namespaceOf(o), o) }
	i.OnDelete = func(o T) { set(namespaceOf(o), none) }
	i.OnList = func(all []T, _ store.Version) {
		listed := map[string]bool{}
		for _, o := range all {
			listed[namespaceOf(o)] = true
			i.OnUpdate(o)
		}
		for _, namespace := range s.namespacesWithAdditions() {
			if !listed[namespace] {
				set(namespace, none)
			}
		}
	}
	return i
}
