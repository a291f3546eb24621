package tally

import "container/list"

// shares is a map whose entries each belong to a tenant and have a weight. When room runs out, the tenant with the
// most weight gives up the entry that it used longest ago. So one tenant may take all the room, but never at the cost
// of a smaller one. The zero value is empty.
type shares[K comparable, V any] struct {
	byKey   map[K]*entry[K, V]
	tenants map[string]*share
	total   int
}

type share struct {
	weight int
	// recent holds the tenant's entries, the last used first.
	recent list.List
}

type entry[K comparable, V any] struct {
	key    K
	item   V
	tenant string
	weight int
	place  *list.Element
}

func (s *shares[K, V]) add(tenant string, weight int, key K, item V) {
	if s.tenants[tenant] == nil {
		put(&s.tenants, tenant, &share{})
	}
	e := &entry[K, V]{key: key, item: item, tenant: tenant, weight: weight}
	e.place = s.tenants[tenant].recent.PushFront(e)
	s.tenants[tenant].weight += weight
	s.total += weight
	put(&s.byKey, key, e)
}

func (s *shares[K, V]) touch(e *entry[K, V]) { s.tenants[e.tenant].recent.MoveToFront(e.place) }

func (s *shares[K, V]) remove(e *entry[K, V]) {
	own := s.tenants[e.tenant]
	own.recent.Remove(e.place)
	own.weight -= e.weight
	s.total -= e.weight
	delete(s.byKey, e.key)
	if own.recent.Len() == 0 {
		delete(s.tenants, e.tenant)
	}
}

func (s *shares[K, V]) weightOf(tenant string) int {
	if own := s.tenants[tenant]; own != nil {
		return own.weight
	}
	return 0
}

// nextToEvict must not be called while there is no entry.
func (s *shares[K, V]) nextToEvict() *entry[K, V] {
	var largest *share
	for _, own := range s.tenants {
		if largest == nil || own.weight > largest.weight {
			largest = own
		}
	}
	return largest.recent.Back().Value.(*entry[K, V])
}

// put stores a value in a map, which it creates if that is nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
