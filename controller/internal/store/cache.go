package store

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// Cache holds the newest known state of one shard's workflows and pods. Watches and the replies to requests both
// feed it, in any order, and the higher version wins. That is how a reconciler reads its own writes however far its
// watches lag.
//
// An object that leaves a watch may only have lost a label. So the cache marks it stale, and leaves it to a live read
// to say that it is gone.
//
// A client may remove what the controller wrote. So the cache also keeps an earlier version of each workflow to compare
// with, and the annotations that a pod has lost.
type Cache struct {
	mu      sync.Mutex
	entries map[Key]*entry
	// holders names the entries that hold each pod. There are several only if the pod's owner was changed.
	holders map[types.UID][]Key
	// lists counts the lists that the cache has been told of.
	lists int
}

// entry is one workflow and its pods.
type entry struct {
	View
	// podVersions outlives the pods, as View.Version outlives the workflow, so that a late event cannot bring one back.
	podVersions map[string]Version
}

// View is one workflow and its pods at one moment.
type View struct {
	// Workflow is nil if the cache does not hold it.
	Workflow *Object
	// ForComparison is what KeepForComparison was last given.
	ForComparison *Object
	// Version is the newest that the workflow is known to have had.
	Version Version
	// Stale says that the workflow must be read live.
	Stale bool
	Pods  map[string]CachedPod

	// lists is Cache.lists when the view was taken.
	lists int
}

// CachedPod is the last known state of a pod.
type CachedPod struct {
	*corev1.Pod
	// Stale says that the pod must be read live.
	Stale bool
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{entries: map[Key]*entry{}, holders: map[types.UID][]Key{}}
}

// with runs do on the key's entry under the lock, if there is such an entry.
func (c *Cache) with(key Key, do func(*entry)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		do(e)
	}
}

// ensure returns the key's entry, which it makes if need be. The caller holds the lock.
func (c *Cache) ensure(key Key) *entry {
	if c.entries[key] == nil {
		c.entries[key] = &entry{View{Pods: map[string]CachedPod{}}, map[string]Version{}}
	}
	return c.entries[key]
}

// View returns a copy of what is known of a workflow.
func (c *Cache) View(key Key) (v View) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		v = e.View
	}
	v.Pods, v.lists = maps.Clone(v.Pods), c.lists
	return v
}

// Version is View.Version, without the cost of copying the pods.
func (c *Cache) Version(key Key) (v Version) {
	c.with(key, func(e *entry) { v = e.Version })
	return v
}

// ListedSince reports whether a list has come since the view was taken. A reply that was recorded meanwhile may then be
// older than the list. If its object had left before the list was made, no watch will ever report that.
func (c *Cache) ListedSince(v View) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lists != v.lists
}

// Current reports whether o is still the newest known version of its workflow.
func (c *Cache) Current(o *Object) (current bool) {
	c.with(o.Key(), func(e *entry) { current = !e.Stale && e.Version == VersionOf(o.ResourceVersion) })
	return current
}

// SeeWorkflow records a version that a watch brought, and reports whether it is new. If the watch brought only
// metadata, the workflow is stale until the reply to our own write, or a live read, brings the rest.
func (c *Cache) SeeWorkflow(o *Object) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, version := c.ensure(o.Key()), VersionOf(o.ResourceVersion)
	if version <= e.Version {
		return false
	}
	e.Workflow, e.Version, e.Stale = o, version, o.JSON == nil
	return true
}

// ConfirmWorkflow records the reply to a live read or a write.
func (c *Cache) ConfirmWorkflow(o *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, version := c.ensure(o.Key()), VersionOf(o.ResourceVersion); version >= e.Version {
		e.Workflow, e.Version, e.Stale = o, version, false
	}
}

// KeepForComparison keeps a version whose status is known to be whole, or none if o is nil. What a client removes from a
// later version can be found, and put back, by comparing the two.
func (c *Cache) KeepForComparison(key Key, o *Object) {
	c.with(key, func(e *entry) { e.ForComparison = o })
}

// WorkflowLeft records that a workflow left a watch at a version, and reports whether that is new. It is not new if our
// own write moved the workflow from one watch to another.
func (c *Cache) WorkflowLeft(key Key, at Version) (isNew bool) {
	c.with(key, func(e *entry) {
		if at > e.Version {
			// Whatever the workflow is now, it is not older than this.
			e.Version, e.Stale, isNew = at, true, true
		}
	})
	return isNew
}

// MarkWorkflowStale asks for a live read, as is needed after a write that was refused or not answered.
func (c *Cache) MarkWorkflowStale(key Key) { c.with(key, func(e *entry) { e.Stale = true }) }

// DropWorkflow frees a workflow's content, unless the workflow has moved on from the given version.
func (c *Cache) DropWorkflow(key Key, at Version) {
	c.with(key, func(e *entry) {
		if e.Version <= at {
			e.Workflow, e.ForComparison, e.Stale = nil, nil, false
		}
	})
}

// SeePod records a version that a watch brought, and reports whether it is new.
func (c *Cache) SeePod(key Key, p *corev1.Pod) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.ensure(key)
	isNew := VersionOf(p.ResourceVersion) > e.podVersions[p.Name]
	if isNew {
		c.putPod(key, e.withLostMarks(p))
	}
	return isNew
}

// ConfirmPod records the reply to a live read or a write, and returns the pod with the annotations that it has lost.
func (c *Cache) ConfirmPod(key Key, p *corev1.Pod) *corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.ensure(key)
	p = e.withLostMarks(p)
	if VersionOf(p.ResourceVersion) >= e.podVersions[p.Name] {
		c.putPod(key, p)
	}
	return p
}

func (e *entry) withLostMarks(p *corev1.Pod) *corev1.Pod {
	if before, known := e.Pods[p.Name]; known && before.UID == p.UID {
		return pod.KeepMarks(before.Pod, p)
	}
	return p
}

func (e *entry) markPodStale(name string) {
	if p, known := e.Pods[name]; known {
		e.Pods[name] = CachedPod{Pod: p.Pod, Stale: true}
	}
}

func (c *Cache) putPod(key Key, p *corev1.Pod) {
	e := c.entries[key]
	if before, known := e.Pods[p.Name]; !known || before.UID != p.UID {
		if known {
			c.dropHolder(before.UID, key)
		}
		c.holders[p.UID] = append(c.holders[p.UID], key)
	}
	e.Pods[p.Name], e.podVersions[p.Name] = CachedPod{Pod: p}, VersionOf(p.ResourceVersion)
}

func (c *Cache) dropHolder(uid types.UID, key Key) {
	c.holders[uid] = slices.DeleteFunc(c.holders[uid], func(k Key) bool { return k == key })
	if len(c.holders[uid]) == 0 {
		delete(c.holders, uid)
	}
}

// MarkStaleElsewhere takes a pod that now names the workflow key as its own. Any other workflow that holds the pod would
// hear no more of it, so the pod is marked stale there. It returns the keys of those workflows.
func (c *Cache) MarkStaleElsewhere(key Key, p *corev1.Pod) (others []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.holders[p.UID] {
		if other != key {
			c.entries[other].markPodStale(p.Name)
			others = append(others, other)
		}
	}
	return others
}

// PodLeft records that a pod left the watch, and reports whether that is new.
func (c *Cache) PodLeft(key Key, p *corev1.Pod) (isNew bool) {
	c.with(key, func(e *entry) {
		version := VersionOf(p.ResourceVersion)
		if version < e.podVersions[p.Name] {
			return
		}
		e.podVersions[p.Name] = version
		if _, isNew = e.Pods[p.Name]; isNew {
			c.putPod(key, e.withLostMarks(p))
			e.markPodStale(p.Name)
		}
	})
	return isNew
}

// MarkPodStale asks for a live read of a pod that the cache holds.
func (c *Cache) MarkPodStale(key Key, name string) {
	c.with(key, func(e *entry) { e.markPodStale(name) })
}

// DropPod frees a pod that is gone or needs nothing more, unless another has taken its name. It reports whether it did.
func (c *Cache) DropPod(key Key, p *corev1.Pod) (dropped bool) {
	c.with(key, func(e *entry) {
		e.podVersions[p.Name] = max(e.podVersions[p.Name], VersionOf(p.ResourceVersion))
		if cached, known := e.Pods[p.Name]; known && cached.UID == p.UID {
			delete(e.Pods, p.Name)
			c.dropHolder(p.UID, key)
			dropped = true
		}
	})
	return dropped
}

// Forget removes all trace of a workflow, if neither it nor any of its pods is held.
func (c *Cache) Forget(key Key) {
	c.with(key, func(e *entry) {
		if e.Workflow == nil && len(e.Pods) == 0 {
			delete(c.entries, key)
		}
	})
}

// MarkUnlistedWorkflowsStale takes a fresh list, made at the given version. It marks stale each older workflow that the
// list should have held and did not, and returns their keys.
func (c *Cache) MarkUnlistedWorkflowsStale(at Version, missing func(*Object) bool) (keys []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists++
	for key, e := range c.entries {
		if e.Workflow != nil && e.Version <= at && missing(e.Workflow) {
			e.Stale = true
			keys = append(keys, key)
		}
	}
	return keys
}

// MarkUnlistedPodsStale is MarkUnlistedWorkflowsStale for pods.
func (c *Cache) MarkUnlistedPodsStale(at Version, missing func(*corev1.Pod) bool) (keys []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists++
	for key, e := range c.entries {
		for name, p := range e.Pods {
			if e.podVersions[name] <= at && missing(p.Pod) {
				e.markPodStale(name)
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Workflows returns how many workflows are held.
func (c *Cache) Workflows() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.Workflow != nil {
			n++
		}
	}
	return n
}
