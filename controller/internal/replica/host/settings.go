package host

import (
	"maps"
	"slices"
	"sync"

	"oarlock.dev/oarlock/controller/internal/config"
)

// settings holds the installation's Config, and what each namespace adds to it. An operator decodes a workflow
// again whenever its Config is a new one, so a namespace's change must give no other namespace a new one.
type settings struct {
	mu     sync.RWMutex
	shared *config.Config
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

// Config returns what no namespace has added to. It is nil until the ConfigMap has been read.
func (s *settings) Config() *config.Config {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.shared
}

// ConfigIn returns the Config of one namespace's workflows.
func (s *settings) ConfigIn(namespace string) *config.Config {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if own, ok := s.namespaces[namespace]; ok {
		return own.combined
	}
	return s.shared
}

func (s *settings) setShared(cfg *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shared = cfg
	for namespace, own := range s.namespaces {
		s.namespaces[namespace] = own.combine(cfg, namespace)
	}
}

// edit changes what a namespace adds, and reports whether that makes a difference.
func (s *settings) edit(namespace string, change func(*additions)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.namespaces[namespace].additions
	switch change(&next); next {
	case s.namespaces[namespace].additions:
		return false
	case additions{}:
		delete(s.namespaces, namespace)
	default:
		s.namespaces[namespace] = next.combine(s.shared, namespace)
	}
	return true
}

// unlisted returns the namespaces that add something, and are not among those listed.
func (s *settings) unlisted(listed map[string]bool) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.namespaces)), func(namespace string) bool { return listed[namespace] })
}
