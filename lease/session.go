package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// callTimeout bounds each call, which would otherwise wait for a connection for ever.
	callTimeout = 2 * time.Second
	// revokeTimeout is shorter, because a lease that is not revoked soon runs out anyway.
	revokeTimeout = time.Second
	// renewalsPerTTL is low, since each renewal wakes an idle process.
	renewalsPerTTL = 4
	// retriesPerTTL applies after a renewal that was not answered promptly. It lets several in a row fail without loss.
	retriesPerTTL = 12
	// promptly is longer than an answer takes unless etcd, the network or this process is overloaded.
	promptly = 50 * time.Millisecond
	// margin is taken off each deadline, for clocks that run at different rates and for requests on their way.
	margin = 300 * time.Millisecond
)

// shardingFolder holds the keys that a View is made from.
const shardingFolder = "sharding/"

// Why a session ended, as context.Cause of its Context.
var (
	errExpired = errors.New("the etcd lease was not renewed in time")
	errRevoked = errors.New("etcd no longer knows the lease")
	errClosed  = errors.New("the session was closed")
)

// A Session is one replica's membership, for as long as one etcd lease lasts. Once it has ended, the replica must open a new one.
type Session struct {
	client *clientv3.Client
	// root is the installation's prefix, with its slash.
	root  string
	keys  keys
	lease clientv3.LeaseID
	id    string
	// joined is the member key's create revision: the member with the lowest is the leader.
	joined int64

	ctx      context.Context
	end      context.CancelCauseFunc
	renewals sync.WaitGroup

	mu       sync.Mutex
	deadline time.Time
}

// Open joins the replicas under a key prefix. etcd may lengthen ttl, and counts it in whole seconds.
// The context bounds this call alone: the session lasts until it is lost or closed.
func Open(ctx context.Context, client *clientv3.Client, prefix string, ttl time.Duration, profile Profile) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := time.Now()
	grant, err := client.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return nil, fmt.Errorf("taking an etcd lease: %w", err)
	}
	root := strings.TrimSuffix(prefix, "/") + "/"
	s := &Session{
		client:   client,
		root:     root,
		keys:     keys(root + shardingFolder),
		lease:    grant.ID,
		id:       fmt.Sprintf("%s.%x", profile.Name, int64(grant.ID)),
		deadline: deadlineAfter(sent, grant.TTL),
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.renewals.Go(func() { s.keepAlive(renewer(s.ctx, client, s.lease), time.Duration(grant.TTL)*time.Second) })

	joined, err := client.Do(ctx, s.putProfile(profile))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("joining in etcd: %w", err), s.Close())
	}
	s.joined = joined.Put().Header.Revision
	return s, nil
}

// ID names this session in a View.
func (s *Session) ID() string { return s.id }

// Context is cancelled, with the cause, when the session is lost or closed.
func (s *Session) Context() context.Context { return s.ctx }

// Live reports whether no other session can yet have been given this one's
// shards. Unlike Context, it is right at once when a paused process wakes.
func (s *Session) Live() bool { return s.ctx.Err() == nil && s.timeLeft() > 0 }

// Announce replaces this member's profile.
func (s *Session) Announce(ctx context.Context, profile Profile) error {
	_, err := s.commit(ctx, []clientv3.Cmp{s.isMember()}, s.putProfile(profile))
	return err
}

// Close ends the session, and revokes its lease so that nobody waits for that to run out.
func (s *Session) Close() error {
	s.end(errClosed)
	s.renewals.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), revokeTimeout)
	defer cancel()
	if _, err := s.client.Revoke(ctx, s.lease); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("revoking the etcd lease: %w", err)
	}
	return nil
}

// keepAlive renews the lease until the session ends. It does not wait for one renewal before it sends
// the next, so a silent etcd member costs one renewal and a slow one costs none.
func (s *Session) keepAlive(send renewFunc, ttl time.Duration) {
	var troubled atomic.Bool
	for wait := untilMultiple(ttl / renewalsPerTTL); s.sleep(wait); {
		if wait = untilMultiple(ttl / renewalsPerTTL); troubled.Swap(true) {
			wait = ttl / retriesPerTTL
		}
		began := time.Now()
		s.renewals.Go(func() {
			if s.renew(send) && time.Since(began) < promptly {
				troubled.Store(false)
			}
		})
	}
	s.end(errExpired)
}

// untilMultiple returns the time until the clock next shows a multiple of d. Timers that are set so share a wake-up.
func untilMultiple(d time.Duration) time.Duration { return d - time.Duration(time.Now().UnixNano())%d }

// sleep waits, though not past the deadline, and reports whether the session is still live.
func (s *Session) sleep(d time.Duration) bool {
	select {
	case <-time.After(min(d, s.timeLeft())):
	case <-s.ctx.Done():
	}
	return s.Live()
}

func (s *Session) renew(send renewFunc) (answered bool) {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeLeft())
	defer cancel()
	sent := time.Now()
	ttl, err := send(ctx)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		s.end(errRevoked)
	}
	if err != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A deadline that has passed is not extended: the replica may have stopped its work by now.
	if next := deadlineAfter(sent, ttl); time.Now().Before(s.deadline) && next.After(s.deadline) {
		s.deadline = next
	}
	return true
}

// deadlineAfter counts the TTL from when the request was sent. etcd counts from when it arrived, so this deadline comes first.
func deadlineAfter(sent time.Time, ttlSeconds int64) time.Time {
	return sent.Add(time.Duration(ttlSeconds)*time.Second - margin)
}

func (s *Session) timeLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.deadline)
}

func (s *Session) putProfile(profile Profile) clientv3.Op {
	return clientv3.OpPut(s.keys.member(s.id), encode(profile), clientv3.WithLease(s.lease))
}

func (s *Session) isMember() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(s.keys.member(s.id)), "=", s.joined)
}

// commit runs one transaction.
func (s *Session) commit(
	ctx context.Context, conditions []clientv3.Cmp, then clientv3.Op, otherwise ...clientv3.Op,
) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.client.Txn(ctx).If(conditions...).Then(then).Else(otherwise...).Commit()
	if err != nil {
		return nil, fmt.Errorf("writing %s to etcd: %w", then.KeyBytes(), err)
	}
	return reply, nil
}

func encode[T Profile | assignment](value T) string {
	text, _ := json.Marshal(value) // Neither type holds anything that could fail.
	return string(text)
}
