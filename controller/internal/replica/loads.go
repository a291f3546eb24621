package replica

import (
	"maps"
	"time"
)

// A replica counts as heavily loaded once it has said so for heavyAfter without a break, and until it has
// not said so for lightAfter. So a load that comes and goes does not move shards back and forth.
const (
	heavyAfter = 20 * time.Second
	lightAfter = time.Minute
)

// loads holds, by gossip ID, the replicas that have lately reported a heavy shard.
// Every member keeps it, so that a new leader knows it too.
type loads map[string]heavyLoad

type heavyLoad struct {
	shard int
	// from is when it begins to count. until is when it ceases to, and is zero while it is still reported.
	from, until time.Time
}

// hear takes the heavy shard of each replica that now reports one.
func (l loads) hear(heavy map[string]int, now time.Time) {
	for id, load := range l {
		if _, still := heavy[id]; !still && load.until.IsZero() {
			if load.until = now.Add(lightAfter); now.Before(load.from) {
				load.until = now
			}
			l[id] = load
		}
	}
	maps.DeleteFunc(l, func(_ string, load heavyLoad) bool { return !load.until.IsZero() && !now.Before(load.until) })
	for id, shard := range heavy {
		load, known := l[id]
		if !known {
			load.from = now.Add(heavyAfter)
		}
		l[id] = heavyLoad{shard: shard, from: load.from}
	}
}
