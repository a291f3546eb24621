package replica

import (
	"fmt"
	"slices"

	"oarlock.dev/oarlock/shard"
)

// Status is what a replica is doing.
type Status struct {
	State  shard.State `json:"state"`
	Leader bool        `json:"leader"`
	// Working lists the shards that it works.
	Working []int `json:"working"`
	// Waiting says why State is not Ready.
	Waiting string `json:"waiting,omitempty"`
	// Standby says that nothing is wrong with the replica, although it is not Ready: it has not been given any work.
	Standby bool `json:"standby,omitempty"`
	// ForArgo is the part of Waiting that says what Argo is doing, if that is why.
	ForArgo string `json:"-"`
}

// Status describes the replica as of the last Step.
func (m *Machine) Status() Status {
	status := Status{State: shard.Joining, Working: []int{}}
	s := m.session
	inSession := s != nil && !s.closing
	if inSession {
		status.Leader = s.view.Leader().ID == s.member
		for i := range s.shards {
			if s.shards[i].stage == working {
				status.Working = append(status.Working, i)
			}
		}
	}
	switch {
	case m.leaving:
		status.State, status.Waiting = shard.Leaving, "handing its shards over"
	case !m.permitted:
		status.Waiting = "waiting for Argo's leader Lease"
	case !inSession:
		status.Waiting = "no session in etcd"
	case s.view.Revision > 0 && s.view.Leader().Shards != m.shards:
		leader := s.view.Leader()
		status.Waiting = fmt.Sprintf("the leader, %s, works with %d shards, not %d", leader.Name, leader.Shards, m.shards)
	case !s.ready:
		status.Waiting = "starting its shards"
	default:
		status.State = shard.Ready
	}
	return status
}

// worksItsShare reports whether the leader has taken this replica into
// account, and all that it was given is running.
func (m *Machine) worksItsShare() bool {
	s := m.session
	if len(s.view.Assignment) != m.shards {
		return false
	}
	for i := range s.shards {
		if m.assigned(i) && s.shards[i].stage != working {
			return false
		}
	}
	// With more replicas than shards, a share can be empty.
	return slices.Contains(s.view.Assignment, s.member) || len(s.view.Members) > m.shards
}
