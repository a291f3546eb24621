// Package settings keeps a replica's [config.Config] up to date.
//
// A Config has three sources in the cluster: Argo's ConfigMap, each namespace's label that limits parallelism, and whether
// a namespace has a ConfigMap of artifact repositories. Call [Store.Load] until it succeeds, and then [Store.Watch].
//
// The reconciler decodes a workflow afresh whenever it is given a different *Config. So each namespace that adds something
// has a Config of its own, and a change in one namespace gives no other namespace a new one.
package settings

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/replica/informer"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Store holds the settings in force. Set its exported fields, and then call Load.
type Store struct {
	Kube *store.Kube
	// Flags come from the command line and the environment.
	Flags config.Settings
	// ConfigMap names Argo's ConfigMap, in Flags.ArgoNamespace.
	ConfigMap string
	// Required keeps Load from succeeding while that is missing.
	Required bool
	// ManagedNamespace is set for a namespaced installation, which may read nothing that is cluster-scoped.
	ManagedNamespace string
	Log              *slog.Logger

	// Missing says that Load found no ConfigMap, and so took the defaults.
	Missing bool

	mu     sync.RWMutex
	shared *config.Config
	// replaced is closed when shared is replaced.
	replaced chan struct{}
	// namespaces holds only those that add something.
	namespaces map[string]namespaceConfig
}

// additions are the settings that come from a namespace.
type additions struct {
	hasRepositories bool
	hasLimit        bool
	limit           int
}

type namespaceConfig struct {
	additions
	combined *config.Config
}

func (a additions) combine(shared *config.Config, namespace string) namespaceConfig {
	cfg := *shared
	cfg.HasRepositories = map[string]bool{namespace: a.hasRepositories}
	if a.hasLimit {
		cfg.NamespaceOverrides = map[string]int{namespace: a.limit}
	}
	return namespaceConfig{a, &cfg}
}

// Config returns the installation's Config, without what any namespace adds. It is nil until the ConfigMap has been read.
func (s *Store) Config() *config.Config {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.shared
}

// Current returns what Config does, and a channel that is closed when another Config takes its place.
func (s *Store) Current() (*config.Config, <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.shared, s.replaced
}

// ConfigIn returns the Config of one namespace's workflows.
func (s *Store) ConfigIn(namespace string) *config.Config {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if own, ok := s.namespaces[namespace]; ok {
		return own.combined
	}
	return s.shared
}

// Source says which workflows the installation runs. It never changes after Load, since every watch is selected by it.
func (s *Store) Source() informer.Source {
	cfg := s.Config()
	return informer.Source{Kube: s.Kube, Namespace: cmp.Or(s.ManagedNamespace, cfg.Namespace), InstanceID: cfg.InstanceID, Sides: cfg.Sides}
}

func (s *Store) setShared(cfg *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	combined := map[string]namespaceConfig{}
	for namespace, own := range s.namespaces {
		combined[namespace] = own.combine(cfg, namespace)
	}
	if s.replaced != nil {
		close(s.replaced)
	}
	s.shared, s.namespaces, s.replaced = cfg, combined, make(chan struct{})
}

// edit changes what a namespace adds, and reports whether that makes a difference.
func (s *Store) edit(namespace string, change func(*additions)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.namespaces[namespace].additions
	change(&next)
	switch next {
	case s.namespaces[namespace].additions:
		return false
	case additions{}:
		delete(s.namespaces, namespace)
	default:
		s.namespaces[namespace] = next.combine(s.shared, namespace)
	}
	return true
}

// namespacesWithAdditions returns their names in order.
func (s *Store) namespacesWithAdditions() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.namespaces))
}
