package locks

import (
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/locks/waitfor"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// collectDeadlocks sets metrics.Deadlocked. Every replica finds the same deadlocks, and counts the workflows of its own shards.
func collectDeadlocks(r metrics.Reading, shards []*ShardLocks) {
	own := map[*Cache]map[int]bool{}
	for _, s := range shards {
		if own[s.cache] == nil {
			own[s.cache] = map[int]bool{}
		}
		own[s.cache][s.shard] = true
	}
	for c, numbers := range own {
		for key := range c.deadlocked() {
			if numbers[c.shardOf(key)] {
				r.Add(metrics.Deadlocked, 1, key.Namespace)
			}
		}
	}
}

// deadlocked returns the workflows of all shards that are in a deadlock.
func (c *Cache) deadlocked() map[store.Key]bool {
	tickets, limits := c.waitingHolders()
	workflows := make([]waitfor.Workflow, len(tickets))
	for i, t := range tickets {
		workflows[i].Held = t.Held
		for _, entry := range t.Waiting {
			workflows[i].Waits = append(workflows[i].Waits, waitfor.Wait{Locks: entry.Locks, Within: entry.Within})
		}
	}
	found := map[store.Key]bool{}
	for _, d := range waitfor.New(workflows, func(lock permit.Lock) int { return limits[lock] }).Deadlocks() {
		for _, i := range d.Workflows {
			found[tickets[i].key] = true
		}
	}
	return found
}

// waitingHolders returns the tickets that wait while they hold a lock that is waited for, since no other can be in a
// deadlock, and the limits of such locks. A wait for parallelism is part of none.
func (c *Cache) waitingHolders() (tickets []*ticket, limits map[permit.Lock]int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	limits = map[permit.Lock]int{}
	for _, q := range c.queues {
		// Only the head of a queue keeps its limits fresh.
		head, _ := c.nextWaiter(q, 0)
		for i, lock := range q.locks {
			limits[lock] = max(limits[lock], q.waiters[head.position].entry.Limits[i])
		}
	}
	seen := map[*ticket]bool{}
	for lock := range limits {
		if lock.IsParallelism() {
			continue
		}
		for t := range c.locks[lock].holders {
			if len(t.Waiting) > 0 && !seen[t] {
				seen[t], tickets = true, append(tickets, t)
			}
		}
	}
	return tickets, limits
}
