package replica

import (
	"slices"
	"time"

	"oarlock.dev/oarlock/lease"
	"oarlock.dev/oarlock/shard"
)

const (
	// leaseTTL is how long a dead replica's shards wait. etcd may take half a second more to notice.
	leaseTTL = 4 * time.Second
	// suspectFor is how long a peer that gossip has lost gets no more shards. If its lease outlasts that, it is alive and gossip is wrong.
	suspectFor = leaseTTL + time.Second
)

// lead publishes a new assignment if the members call for one.
func (m *Machine) lead() {
	s := m.session
	if s.view.Revision == s.publishedFrom {
		return // A newer view is on its way.
	}
	if next, limited := m.placement(); next != nil && !slices.Equal(next, s.view.Assignment) && m.begin(&s.publishing) {
		s.publishedFrom = s.view.Revision
		m.request(Action{Op: Publish, From: s.view, Assignment: next, Limited: limited})
	}
}

// placement returns where the shards should be, or nil if no member would take one. It also says why members are limited.
func (m *Machine) placement() (_ []string, limited map[string]string) {
	view := m.session.view
	var takers []lease.Member
	var ids []string
	for _, member := range view.Members {
		// A member with another shard count claims the same workflows under other numbers. Nothing is placed until it has given them up.
		if member.Shards != m.shards && claims(view, member.ID) {
			return nil, nil
		}
		if !member.Leaving && member.Shards == m.shards && (!m.leaving || member.ID != m.session.member) {
			takers, ids = append(takers, member), append(ids, member.ID)
		}
	}
	if len(takers) == 0 {
		return nil, nil
	}
	previous := view.Assignment
	if len(previous) != m.shards {
		previous = make([]string, m.shards)
		for i := range previous {
			previous[i] = view.Claims[i].Member
		}
	}
	c := constraints{Constraints: shard.Constraints{Limits: map[string]int{}}, causes: map[string]string{}, held: map[string]int{}}
	for _, member := range previous {
		c.held[member]++
	}
	for _, member := range takers {
		if lostAt, lost := m.lostAt[member.GossipID]; lost && !m.reached(lostAt.Add(suspectFor)) {
			c.Suspects = append(c.Suspects, member.ID)
		}
	}
	m.limitAfterLosses(&c, takers)
	m.shedLoad(&c, takers)
	return c.Place(previous, ids), c.causes
}

func claims(view lease.View, member string) bool {
	for _, claim := range view.Claims {
		if claim.Member == member {
			return true
		}
	}
	return false
}
