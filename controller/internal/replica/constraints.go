package replica

import (
	"oarlock.dev/oarlock/lease"
	"oarlock.dev/oarlock/shard"
)

// constraints are those of a placement that is being worked out. Their keys are members' IDs.
type constraints struct {
	shard.Constraints
	causes map[string]string
	// held counts each member's shards in the last assignment.
	held map[string]int
}

// limitAfterLosses gives shards slowly to a replica that keeps losing them. It takes none away.
func (m *Machine) limitAfterLosses(c *constraints, takers []lease.Member) {
	for _, member := range takers {
		most, until, limited := m.losses[member.Name].limit(m.now, m.shards)
		if most = max(most, c.held[member.ID]); limited && !m.reached(until) {
			c.Limits[member.ID] = most
			if most < m.shards/len(takers) {
				c.causes[member.ID] = "it keeps losing its shards"
			}
		}
	}
}

// shedLoad leaves a heavily loaded replica with only its heavy shard, provided that half of the replicas are free to take the rest.
func (m *Machine) shedLoad(c *constraints, takers []lease.Member) {
	var heavy []string
	free, soonHeavy := 0, 0
	for _, member := range takers {
		load, loaded := m.loads[member.GossipID]
		if loaded = loaded && (load.until.IsZero() || !m.reached(load.until)); loaded {
			c.Pinned = append(c.Pinned, load.shard)
		}
		switch {
		case loaded && m.reached(load.from):
			heavy = append(heavy, member.ID)
		case c.causes[member.ID] != "":
			// It may not take even its own share.
		case loaded:
			soonHeavy++
		default:
			free++
		}
	}
	for _, member := range heavy {
		// A load that does not count yet keeps others from beginning to shed, but sends no shard back.
		if 2*free >= len(takers) || c.held[member] <= 1 && 2*(free+soonHeavy) >= len(takers) {
			c.Limits[member], c.causes[member] = 1, "a huge workflow keeps it busy"
		}
	}
}
