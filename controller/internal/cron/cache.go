package cron

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Cache holds every CronWorkflow of an installation, and a summary of their workflows. A
// replica's shards share one, so a new owner has nothing to list.
//
// Its exported methods take what watches bring, and return the CronWorkflows that need a reconcile.
// The reply to a request enters the cache only if it is ahead of the watch. Otherwise the watch
// might have brought the object's deletion already, and nothing would ever remove it.
type Cache struct {
	mu       sync.Mutex
	crons    map[store.Key]*cachedCron
	children childSets
	parents  map[types.UID]store.Key
	uses     templateUses
	bursts   bursts
	// cronsAt and childrenAt are how far the watches have come.
	cronsAt, childrenAt store.Version
}

type cachedCron struct {
	*store.Object
	// released is releasedBy, worked out once and only if a workflow is held.
	released func() map[types.UID]bool
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{
		crons: map[store.Key]*cachedCron{}, children: childSets{}, parents: map[types.UID]store.Key{},
		bursts: bursts{},
		uses:   templateUses{map[store.Key][]types.NamespacedName{}, map[types.NamespacedName]map[store.Key]bool{}},
	}
}

func versionOf(o *store.Object) store.Version { return store.VersionOf(o.ResourceVersion) }

// Keys returns all that the cache knows of, in a fixed order.
func (c *Cache) Keys() []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(c.crons)), maps.Keys(c.children))
	slices.SortFunc(keys, store.Key.Compare)
	return slices.Compact(keys)
}

// CronSeen takes a CronWorkflow that was made or changed.
func (c *Cache) CronSeen(o *store.Object) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cronsAt = max(c.cronsAt, versionOf(o))
	return c.putCron(o)
}

// CronLeft takes a CronWorkflow that went out of the watch's sight.
func (c *Cache) CronLeft(o *store.Object) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cronsAt = max(c.cronsAt, versionOf(o))
	delete(c.crons, o.Key())
	c.uses.forget(o.Key())
	return []store.Key{o.Key()}
}

// CronsListed takes a consistent list.
func (c *Cache) CronsListed(all []*store.Object, at store.Version) []store.Key {
	c.mu.Lock()
	c.cronsAt = at
	gone := slices.SortedFunc(maps.Keys(c.crons), store.Key.Compare)
	maps.DeleteFunc(c.crons, func(_ store.Key, o *cachedCron) bool { return versionOf(o.Object) <= at })
	for _, o := range all {
		c.putCron(o)
	}
	gone = slices.DeleteFunc(gone, func(key store.Key) bool { return c.crons[key] != nil })
	for _, key := range gone {
		c.uses.forget(key)
	}
	c.mu.Unlock()
	return append(c.Keys(), gone...)
}

// cronRead takes a CronWorkflow that a request returned.
func (c *Cache) cronRead(o *store.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if versionOf(o) > c.cronsAt {
		c.putCron(o)
	}
}

func (c *Cache) putCron(o *store.Object) []store.Key {
	if old := c.crons[o.Key()]; old != nil && versionOf(old.Object) >= versionOf(o) {
		return nil
	}
	c.crons[o.Key()] = &cachedCron{o, sync.OnceValue(func() map[types.UID]bool { return releasedBy(o) })}
	return []store.Key{o.Key()}
}

// ChildSeen takes the metadata of a workflow that bears api.LabelCronWorkflow.
func (c *Cache) ChildSeen(wf *store.Object) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.childrenAt = max(c.childrenAt, versionOf(wf))
	return append(c.putChild(wf), c.bursts.takeIfOver(wf.Namespace)...)
}

// ChildLeft takes a workflow that went out of the watch's sight.
func (c *Cache) ChildLeft(wf *store.Object) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.childrenAt = max(c.childrenAt, versionOf(wf))
	return append(c.dropChild(wf.UID), c.bursts.takeIfOver(wf.Namespace)...)
}

// ChildrenListed takes a consistent list.
func (c *Cache) ChildrenListed(all []*store.Object, at store.Version) []store.Key {
	c.mu.Lock()
	c.childrenAt = at
	for uid, parent := range c.parents {
		if c.children[parent][uid].version() <= at {
			c.dropChild(uid)
		}
	}
	for _, wf := range all {
		c.putChild(wf)
	}
	// Those that waited are woken with all the others.
	maps.DeleteFunc(c.bursts, func(_ string, b burst) bool { return len(b.held) == 0 })
	c.mu.Unlock()
	return c.Keys()
}

// childRead takes a workflow that a request returned.
func (c *Cache) childRead(wf *store.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if versionOf(wf) > c.childrenAt {
		c.putChild(wf)
	}
}

func (c *Cache) childGone(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropChild(uid)
}

func (c *Cache) putChild(wf *store.Object) (wake []store.Key) {
	parent, next := parentOf(wf), childOf(wf)
	old, known := c.children[c.parents[wf.UID]][wf.UID]
	switch {
	case known && old.version() >= next.version():
		return nil
	case known && c.parents[wf.UID] != parent:
		wake, known = c.dropChild(wf.UID), false
	}
	if parent.UID == "" {
		return wake
	}
	c.parents[wf.UID] = parent
	c.children.put(parent, next)
	c.bursts.put(parent, next)
	// A running workflow changes with each of its commits, which are of no interest to its CronWorkflow.
	if known && !old.held && !old.finished() && !next.held && !next.finished() {
		return nil
	}
	return append(wake, parent)
}

func (c *Cache) dropChild(uid types.UID) []store.Key {
	parent, known := c.parents[uid]
	if !known {
		return nil
	}
	delete(c.parents, uid)
	c.children.remove(parent, uid)
	c.bursts.remove(parent, uid)
	return []store.Key{parent}
}

// view returns a CronWorkflow, or nil, and its children in a map that is the caller's.
func (c *Cache) view(key store.Key) (*store.Object, childSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	children := childSet{}
	maps.Copy(children, c.children[key])
	if cron := c.crons[key]; cron != nil {
		return cron.Object, children
	}
	return nil, children
}

// Hung reports whether a CronWorkflow has the label api.LabelHung. It must not be reconciled until a person removes that.
func (c *Cache) Hung(key store.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.crons[key]
	return o != nil && api.Marked(&o.ObjectMeta, api.LabelHung)
}
