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
	if next := m.placement(); next != nil && !slices.Equal(next, s.view.Assignment) && m.begin(&s.publishing) {
		s.publishedFrom = s.view.Revision
		m.request(Action{Op: Publish, From: s.view, Assignment: next})
	}
}

// placement returns where the shards should be, or nil if no member would take one.
func (m *Machine) placement() []string {
	view := m.session.view
	var takers, suspects []string
	for _, member := range view.Members {
		// A member with another shard count claims the same workflows under other numbers. Nothing is placed until it has given them up.
		if member.Shards != m.shards && claims(view, member.ID) {
			return nil
		}
		if member.Leaving || member.Shards != m.shards || m.leaving && member.ID == m.session.member {
			continue
		}
		takers = append(takers, member.ID)
		if lostAt, lost := m.lostAt[member.GossipID]; lost && !m.reached(lostAt.Add(suspectFor)) {
			suspects = append(suspects, member.ID)
		}
	}
	if len(takers) == 0 {
		return nil
	}
	previous := view.Assignment
	if len(previous) != m.shards {
		previous = make([]string, m.shards)
		for i := range previous {
			previous[i] = view.Claims[i].Member
		}
	}
	return shard.Place(previous, takers, suspects)
}

func claims(view lease.View, member string) bool {
	for _, claim := range view.Claims {
		if claim.Member == member {
			return true
		}
	}
	return false
}
