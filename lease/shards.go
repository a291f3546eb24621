package lease

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Publish says which member should own each shard. The view must show this
// session as the leader. If the session has since ended, or the assignment has
// changed, nothing is written, and a later view shows why.
func (s *Session) Publish(ctx context.Context, from View, members []string) error {
	if from.Leader().ID != s.id {
		return errors.New("only the leader may publish")
	}
	// No older member key can appear. So a member that has led once leads for as long as its own key exists.
	unchanged := clientv3.Compare(clientv3.ModRevision(s.keys.assignment()), "=", from.assignedAt)
	_, err := s.commit(ctx, []clientv3.Cmp{s.isMember(), unchanged}, clientv3.OpPut(s.keys.assignment(), encode(assignment{members})))
	return err
}

// Claim takes a shard if nobody has it, and returns the claim that then stands: this session's, or another's.
func (s *Session) Claim(ctx context.Context, shard int) (Claim, error) {
	key := s.keys.owner(shard)
	free := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	reply, err := s.commit(ctx, []clientv3.Cmp{free}, clientv3.OpPut(key, s.id, clientv3.WithLease(s.lease)), clientv3.OpGet(key))
	switch {
	case err != nil:
		return Claim{}, err
	case reply.Succeeded:
		return Claim{Member: s.id, Revision: reply.Header.Revision}, nil
	}
	return claimOf(reply.Responses[0].GetResponseRange().Kvs[0]), nil
}

// Release gives up this session's claim of that revision. Any other claim stays, however late the request lands.
func (s *Session) Release(ctx context.Context, shard int, revision int64) error {
	key := s.keys.owner(shard)
	_, err := s.commit(ctx, []clientv3.Cmp{
		clientv3.Compare(clientv3.Value(key), "=", s.id),
		clientv3.Compare(clientv3.CreateRevision(key), "=", revision),
	}, clientv3.OpDelete(key))
	return err
}
