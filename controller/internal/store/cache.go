package store

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// Cache holds the newest known state of one shard's workflows and pods. Watches and the
// replies to requests both feed it, in any order, and the higher version wins: that is
// how an operator reads its own writes however far its watches lag.
//
// An object that leaves a watch may only have lost a label, so the cache marks it as
// doubted, and leaves it to a live read to say that it is gone.
//
// A client may remove what the controller wrote. So the cache also keeps the last version of
// a workflow that was found sound, and the annotations that a pod has lost.
type Cache struct {
	mu      sync.Mutex
	entries map[Key]*entry
	// holders names the entries that hold each pod. There are several only if its owner was changed.
	holders map[types.UID][]Key
	// lists counts those that have been taken.
	lists int
}

type entry struct {
	workflow *Object
	trusted  *Object
	// version and podVersions outlive their objects, to keep late events from reviving them.
	version     Version
	doubted     bool
	pods        map[string]CachedPod
	podVersions map[string]Version
}

// View is one workflow and its pods at one moment.
type View struct {
	// Workflow is nil if the cache does not hold it.
	Workflow *Object
	// Trusted is what Trust was last given.
	Trusted *Object
	// Version is the newest that the workflow is known to have had.
	Version Version
	Doubted bool
	Pods    map[string]CachedPod

	lists int
}

// CachedPod is the last known state of a pod.
type CachedPod struct {
	*corev1.Pod
	Doubted bool
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{entries: map[Key]*entry{}, holders: map[types.UID][]Key{}}
}

// edit runs change on the key's entry, if there is one.
func (c *Cache) edit(key Key, change func(*entry) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	return e != nil && change(e)
}

// add is edit, but makes the entry if need be.
func (c *Cache) add(key Key, change func(*entry) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		e = &entry{pods: map[string]CachedPod{}, podVersions: map[string]Version{}}
		c.entries[key] = e
	}
	return change(e)
}

// View returns a copy of what is known of a workflow.
func (c *Cache) View(key Key) View {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		return View{Workflow: e.workflow, Trusted: e.trusted, Version: e.version, Doubted: e.doubted, Pods: maps.Clone(e.pods), lists: c.lists}
	}
	return View{lists: c.lists}
}

// ListedSince reports whether a list has been taken since the view was. A reply that was recorded
// meanwhile may then be older than the list, and of an object whose leaving no watch will report.
func (c *Cache) ListedSince(v View) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lists != v.lists
}

// Current reports whether o is still the newest known version of its workflow.
func (c *Cache) Current(o *Object) bool {
	return c.edit(o.Key(), func(e *entry) bool {
		return !e.doubted && e.version == VersionOf(o.ResourceVersion)
	})
}

// SeeWorkflow records a version that a watch brought, and reports whether it is news.
// News without its content is doubted, until the reply to our own write or a live read brings that.
func (c *Cache) SeeWorkflow(o *Object) bool {
	return c.add(o.Key(), func(e *entry) bool {
		version := VersionOf(o.ResourceVersion)
		if version <= e.version {
			return false
		}
		e.workflow, e.version, e.doubted = o, version, o.JSON == nil
		return true
	})
}

// ConfirmWorkflow records the reply to a live read or a write.
func (c *Cache) ConfirmWorkflow(o *Object) {
	c.add(o.Key(), func(e *entry) bool {
		if version := VersionOf(o.ResourceVersion); version >= e.version {
			e.workflow, e.version, e.doubted = o, version, false
		}
		return false
	})
}

// Trust keeps a version to compare later ones with, or none if o is nil.
func (c *Cache) Trust(key Key, o *Object) {
	c.edit(key, func(e *entry) bool { e.trusted = o; return false })
}

// WorkflowLeft records that a workflow was out of a watch's sight at a version, and
// reports whether that is news. Our own writes move workflows from one watch to another.
func (c *Cache) WorkflowLeft(key Key, at Version) bool {
	return c.edit(key, func(e *entry) bool {
		if at <= e.version {
			return false
		}
		// Whatever it is now, it is not older than this.
		e.version, e.doubted = at, true
		return true
	})
}

// MarkWorkflowStale asks for a live read, after a write that was refused or not answered.
func (c *Cache) MarkWorkflowStale(key Key) {
	c.edit(key, func(e *entry) bool { e.doubted = true; return false })
}

// DropWorkflow frees a workflow's content, unless it has moved on from the given version.
func (c *Cache) DropWorkflow(key Key, at Version) {
	c.edit(key, func(e *entry) bool {
		if e.version <= at {
			e.workflow, e.trusted, e.doubted = nil, nil, false
		}
		return false
	})
}

// SeePod records a version that a watch brought, and reports whether it is news.
func (c *Cache) SeePod(key Key, p *corev1.Pod) bool {
	return c.add(key, func(e *entry) bool {
		news := VersionOf(p.ResourceVersion) > e.podVersions[p.Name]
		if news {
			c.putPod(key, e.withLostMarks(p))
		}
		return news
	})
}

// ConfirmPod records the reply to a live read or a write, and returns it with the annotations that it has lost.
func (c *Cache) ConfirmPod(key Key, p *corev1.Pod) *corev1.Pod {
	c.add(key, func(e *entry) bool {
		if p = e.withLostMarks(p); VersionOf(p.ResourceVersion) >= e.podVersions[p.Name] {
			c.putPod(key, p)
		}
		return false
	})
	return p
}

func (e *entry) withLostMarks(p *corev1.Pod) *corev1.Pod {
	if before, held := e.pods[p.Name]; held && before.UID == p.UID {
		return pod.KeepMarks(before.Pod, p)
	}
	return p
}

func (c *Cache) putPod(key Key, p *corev1.Pod) {
	e := c.entries[key]
	if before, held := e.pods[p.Name]; !held || before.UID != p.UID {
		if held {
			c.dropHolder(before.UID, key)
		}
		c.holders[p.UID] = append(c.holders[p.UID], key)
	}
	e.pods[p.Name], e.podVersions[p.Name] = CachedPod{Pod: p}, VersionOf(p.ResourceVersion)
}

func (c *Cache) dropHolder(uid types.UID, key Key) {
	if c.holders[uid] = slices.DeleteFunc(c.holders[uid], func(k Key) bool { return k == key }); len(c.holders[uid]) == 0 {
		delete(c.holders, uid)
	}
}

// MarkStaleElsewhere takes a pod that now names the workflow key. It doubts the pod in any other
// workflow that holds it, which would hear no more of it, and returns their keys.
func (c *Cache) MarkStaleElsewhere(key Key, p *corev1.Pod) (others []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.holders[p.UID] {
		if other != key {
			pods := c.entries[other].pods
			pods[p.Name], others = CachedPod{Pod: pods[p.Name].Pod, Doubted: true}, append(others, other)
		}
	}
	return others
}

// PodLeft records that a pod went out of the watch's sight, and reports whether that is news.
func (c *Cache) PodLeft(key Key, p *corev1.Pod) bool {
	return c.edit(key, func(e *entry) bool {
		version := VersionOf(p.ResourceVersion)
		if version < e.podVersions[p.Name] {
			return false
		}
		e.podVersions[p.Name] = version
		if _, held := e.pods[p.Name]; !held {
			return false
		}
		p = e.withLostMarks(p)
		c.putPod(key, p)
		e.pods[p.Name] = CachedPod{Pod: p, Doubted: true}
		return true
	})
}

// MarkPodStale asks for a live read of a pod that the cache holds.
func (c *Cache) MarkPodStale(key Key, name string) {
	c.edit(key, func(e *entry) bool {
		if p, held := e.pods[name]; held {
			e.pods[name] = CachedPod{Pod: p.Pod, Doubted: true}
		}
		return false
	})
}

// DropPod frees a pod that is gone or needs nothing more, unless another has taken its
// name, and reports whether it was held.
func (c *Cache) DropPod(key Key, p *corev1.Pod) bool {
	return c.edit(key, func(e *entry) bool {
		e.podVersions[p.Name] = max(e.podVersions[p.Name], VersionOf(p.ResourceVersion))
		held, ok := e.pods[p.Name]
		if !ok || held.UID != p.UID {
			return false
		}
		delete(e.pods, p.Name)
		c.dropHolder(p.UID, key)
		return true
	})
}

// Forget removes all trace of a workflow, if nothing of it is held.
func (c *Cache) Forget(key Key) {
	c.edit(key, func(e *entry) bool {
		if e.workflow == nil && len(e.pods) == 0 {
			delete(c.entries, key)
		}
		return false
	})
}

// MarkUnlistedWorkflowsStale takes a fresh list, made at the given version. It doubts each
// older workflow that the list should have held and did not, and returns their keys.
func (c *Cache) MarkUnlistedWorkflowsStale(at Version, missing func(*Object) bool) (keys []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists++
	for key, e := range c.entries {
		if e.workflow != nil && e.version <= at && missing(e.workflow) {
			e.doubted = true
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
		for name, p := range e.pods {
			if e.podVersions[name] <= at && missing(p.Pod) {
				e.pods[name] = CachedPod{Pod: p.Pod, Doubted: true}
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
		if e.workflow != nil {
			n++
		}
	}
	return n
}
