// Package etcdmodel is a model of etcd, for the real client library to talk to: keys with
// revisions, transactions, leases, watches and compaction.
//
// The contract tests hold it to a real etcd.
package etcdmodel

import (
	"bytes"
	"maps"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Server is the state of an etcd cluster.
type Server struct {
	keys     map[string]*mvccpb.KeyValue
	revision int64
	// history holds the events of each revision from compacted on, and pending those of the one being made.
	history   [][]*mvccpb.Event
	compacted int64
	pending   []*mvccpb.Event
	watchers  []*watcher

	leases    map[int64]*lease
	lastLease int64
}

type lease struct {
	holder  string
	seconds int64
	ends    time.Time
}

func (l *lease) renew() { l.ends = time.Now().Add(time.Duration(l.seconds) * time.Second) }

// NewServer returns an empty server.
func NewServer() *Server {
	s := &Server{}
	s.Wipe()
	return s
}

// Wipe replaces the cluster with an empty one. Watches stay open, as the client resumes
// them, and are silent until the revisions have caught up with theirs.
func (s *Server) Wipe() {
	s.keys, s.leases = map[string]*mvccpb.KeyValue{}, map[int64]*lease{}
	s.revision, s.history, s.compacted = 1, nil, 0
}

// Compact forgets the revisions before the present one.
func (s *Server) Compact() { s.compact(s.revision) }

func (s *Server) compact(revision int64) {
	s.compacted = revision
	s.history = slices.DeleteFunc(s.history, func(events []*mvccpb.Event) bool { return events[0].Kv.ModRevision < revision })
}

func (s *Server) header() *pb.ResponseHeader { return &pb.ResponseHeader{Revision: s.revision} }

// endRevision makes the pending events one revision.
func (s *Server) endRevision() {
	if len(s.pending) == 0 {
		return
	}
	s.revision++
	s.history = append(s.history, s.pending)
	for _, w := range s.watchers {
		w.offer(s.pending)
	}
	s.pending = nil
}

func (s *Server) grant(holder string, seconds int64) int64 {
	s.lastLease++
	s.leases[s.lastLease] = &lease{holder: holder, seconds: seconds}
	s.leases[s.lastLease].renew()
	return s.lastLease
}

func (s *Server) renew(id int64) (seconds int64, err error) {
	l := s.leases[id]
	if l == nil || time.Now().After(l.ends) {
		return 0, rpctypes.ErrLeaseNotFound
	}
	l.renew()
	return l.seconds, nil
}

func (s *Server) revoke(id int64) error {
	if s.leases[id] == nil {
		return rpctypes.ErrLeaseNotFound
	}
	delete(s.leases, id)
	for _, kv := range s.find([]byte{0}, []byte{0}) {
		if kv.Lease == id {
			s.remove(kv)
		}
	}
	s.endRevision()
	return nil
}

func (s *Server) revokeIf(doomed func(*lease) bool) {
	for _, id := range slices.Sorted(maps.Keys(s.leases)) {
		if doomed(s.leases[id]) {
			_ = s.revoke(id) // It exists.
		}
	}
}

// Expire revokes the leases that have run out. etcd does so twice a second.
func (s *Server) Expire() { s.revokeIf(func(l *lease) bool { return time.Now().After(l.ends) }) }

// Revoke ends a client's leases before their time, as a stalled leader has been known to.
func (s *Server) Revoke(holder string) { s.revokeIf(func(l *lease) bool { return l.holder == holder }) }

// Elect starts every lease afresh, as a new leader does.
func (s *Server) Elect() {
	for _, l := range s.leases {
		l.renew()
	}
}

// Leased reports whether a client has a lease that has not run out.
func (s *Server) Leased(holder string) bool {
	for _, l := range s.leases {
		if l.holder == holder && !time.Now().After(l.ends) {
			return true
		}
	}
	return false
}

// Under returns the keys that have a prefix, in order.
func (s *Server) Under(prefix string) []*mvccpb.KeyValue {
	return s.find([]byte(prefix), []byte(clientv3.GetPrefixRangeEnd(prefix)))
}

func within(key, start, end []byte) bool {
	if len(end) == 0 {
		return bytes.Equal(key, start)
	}
	return bytes.Compare(key, start) >= 0 && (bytes.Equal(end, []byte{0}) || bytes.Compare(key, end) < 0)
}

func (s *Server) find(start, end []byte) (found []*mvccpb.KeyValue) {
	for _, kv := range s.keys {
		if within(kv.Key, start, end) {
			found = append(found, kv)
		}
	}
	slices.SortFunc(found, func(a, b *mvccpb.KeyValue) int { return bytes.Compare(a.Key, b.Key) })
	return found
}

type watcher struct {
	op clientv3.Op
	// next is the first revision that it has yet to be shown.
	next int64
	send func(any)
}

func (w *watcher) offer(events []*mvccpb.Event) {
	revision := events[0].Kv.ModRevision
	if revision < w.next {
		return
	}
	w.next = revision + 1
	batch := clientv3.WatchResponse{Header: &pb.ResponseHeader{Revision: revision}}
	for _, e := range events {
		filtered := e.Type == mvccpb.PUT && w.op.IsFilterPut() || e.Type == mvccpb.DELETE && w.op.IsFilterDelete()
		if filtered || !within(e.Kv.Key, w.op.KeyBytes(), w.op.RangeBytes()) {
			continue
		}
		if !w.op.IsPrevKV() {
			e = &mvccpb.Event{Type: e.Type, Kv: e.Kv}
		}
		batch.Events = append(batch.Events, e)
	}
	if len(batch.Events) > 0 {
		w.send(batch)
	}
}

func (s *Server) watch(w *watcher) (stop func()) {
	if w.next == 0 {
		w.next = s.revision + 1
	}
	if w.next < s.compacted {
		w.send(clientv3.WatchResponse{Header: s.header(), CompactRevision: s.compacted, Canceled: true})
		w.send(nil)
		return func() {}
	}
	for _, events := range s.history {
		w.offer(events)
	}
	s.watchers = append(s.watchers, w)
	return func() { s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w }) }
}
