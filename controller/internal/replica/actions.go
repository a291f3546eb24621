package replica

import (
	"context"
	"errors"
	"sync"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/lease"
)

var errAborted = errors.New("aborted")

// A liveSession is a session and what runs under it.
type liveSession struct {
	*lease.Session
	// ctx ends with the session, and carries its deadline to Transport.
	ctx     context.Context
	watcher sync.WaitGroup
	terms   map[int]liveTerm // the latest of each shard
	permits *locks.Cache
}

type liveTerm struct {
	windDown chan struct{}
	abort    context.CancelCauseFunc
}

// follow feeds a new session's views, and its end, to the Machine.
func (r *Runner) follow(session *lease.Session) *liveSession {
	r.Log.Info("Joined the replicas", "session", session.ID())
	s := &liveSession{
		Session: session,
		ctx:     withLease(session.Context(), func() bool { return session.Live() && r.Argo.Held() }),
		terms:   map[int]liveTerm{},
		permits: locks.NewCache(session, r.Shards),
	}
	s.permits.Adopted = r.Adopted
	s.watcher.Go(func() { session.Mirror(s.permits.Apply) })
	s.watcher.Go(func() {
		session.Watch(func(view lease.View) { r.events <- Viewed{view} })
		r.Log.Info("Left the replicas", "session", session.ID(), "cause", context.Cause(session.Context()))
		r.events <- Lost{}
	})
	return s
}

// open opens a session in the background.
func (r *Runner) open(ctx context.Context) {
	go func() {
		session, err := lease.Open(ctx, r.Etcd, r.Prefix, leaseTTL, r.profile())
		answer := Answer{Op: Open, Err: err}
		if err == nil {
			answer.Member = session.ID()
		} else if ctx.Err() == nil {
			r.Log.Warn("Cannot join the replicas; trying again", "error", err)
		}
		r.events <- opened{answer, session}
	}()
}

// do starts any action but Open, in the live session. The Machine bounds how many are in flight: one for each shard, and a few more.
func (r *Runner) do(action Action) {
	s, shard := r.live, action.Term.Shard
	ctx := r.handOvers[shard].trace(s.ctx, action, r.Name)
	switch action.Op {
	case Work:
		ctx, abort := context.WithCancelCause(ctx)
		term := liveTerm{windDown: make(chan struct{}), abort: abort}
		s.terms[shard] = term
		permits := s.permits.ForShard(shard, lease.Claim{Member: s.ID(), Revision: action.Revision})
		go func() {
			err := r.work(ctx, action.Term, permits, term.windDown)
			abort(nil)
			r.events <- Answer{Op: Work, Term: action.Term, Err: err}
		}()
	case WindDown:
		close(s.terms[shard].windDown)
	case Abort:
		s.terms[shard].abort(errAborted)
	default:
		go func() {
			answer := r.call(ctx, s, action)
			if answer.Err != nil && s.ctx.Err() == nil {
				r.Log.Warn("A request failed; trying again", "to", action.Op, "error", answer.Err)
			}
			r.events <- answer
		}()
	}
}

// call carries out an action that is a request or two.
func (r *Runner) call(ctx context.Context, s *liveSession, action Action) Answer {
	answer := Answer{Op: action.Op, Term: action.Term}
	shard := action.Term.Shard
	switch action.Op {
	case Announce:
		profile := r.profile()
		profile.Leaving = true
		answer.Err = s.Announce(ctx, profile)
	case Publish:
		for member, cause := range action.Limited {
			r.Log.Info("Limiting a replica's shards", "session", member, "cause", cause)
		}
		answer.Err = s.Publish(ctx, action.From, action.Assignment)
	case Close:
		answer.Err = s.Close()
		s.watcher.Wait()
	case Claim:
		answer.Claim, answer.Err = s.Claim(ctx, shard)
	case TakeEpoch:
		answer.Term, answer.Err = r.Epochs.Take(ctx, shard)
		answer.Term.Shard = shard
	case GiveUp:
		if action.Term.Epoch != 0 {
			if err := r.Epochs.Vacate(ctx, action.Term); err != nil {
				r.Log.Debug("The shard's Lease was not vacated", "shard", shard, "error", err)
			}
		}
		answer.Err = s.Release(ctx, shard, action.Revision)
	}
	return answer
}

// work runs one term. It returns an error only if the term ended unasked.
func (r *Runner) work(ctx context.Context, term TermID, permits *locks.ShardLocks, windDown <-chan struct{}) error {
	log := r.Log.With("shard", term.Shard, "epoch", term.Epoch)
	owned := reconciler.Term{
		Shard: term.Shard, Epoch: term.Epoch, LeaseUID: term.LeaseUID, Abandoned: term.Abandoned, Permits: permits,
		Current: func(ctx context.Context) (bool, error) { return r.Epochs.Current(ctx, term) },
	}
	err := r.Work(ctx, owned, windDown, func() {
		log.Info("Working a shard")
		select {
		case r.events <- Working{term.Shard}:
		case <-ctx.Done():
		}
	})
	how := "drained"
	switch {
	case errors.Is(context.Cause(ctx), errAborted):
		how, err = "aborted", nil
	case ctx.Err() != nil:
		how, err = "lost", nil
	case err != nil:
		how = "failed"
		log.Warn("A shard stopped; claiming it again", "error", err)
	}
	log.Info("Stopped a shard", "how", how)
	metrics.HandOvers.Inc(how)
	return err
}

func (r *Runner) profile() lease.Profile {
	return lease.Profile{Name: r.Name, Shards: r.Shards, GossipID: r.Gossip.ID(), GossipAddress: r.Gossip.Address()}
}
