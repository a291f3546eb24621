package etcdmodel

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// maxOperations is etcd's default limit on each part of a transaction.
const maxOperations = 128

// txn runs a transaction. Every other request on keys is made as one.
func (s *Server) txn(r *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := wellFormed(r); err != nil {
		return nil, err
	}
	// Every condition, nested ones too, is judged before anything is written.
	taken := map[*pb.TxnRequest]bool{}
	if err := s.choose(r, taken); err != nil {
		return nil, err
	}
	header := &pb.ResponseHeader{}
	reply := s.run(r, taken, header)
	s.endRevision()
	header.Revision = s.revision
	return reply, nil
}

func wellFormed(r *pb.TxnRequest) error {
	if max(len(r.Compare), len(r.Success), len(r.Failure)) > maxOperations {
		return rpctypes.ErrGRPCTooManyOps
	}
	for _, ops := range [][]*pb.RequestOp{r.Success, r.Failure} {
		for i, op := range ops {
			put := op.GetRequestPut()
			for j, other := range ops {
				del := other.GetRequestDeleteRange()
				if put != nil && i != j &&
					(bytes.Equal(put.Key, other.GetRequestPut().GetKey()) || del != nil && within(put.Key, del.Key, del.RangeEnd)) {
					return rpctypes.ErrGRPCDuplicateKey
				}
			}
		}
	}
	return nil
}

func branch(r *pb.TxnRequest, succeeded bool) []*pb.RequestOp {
	if succeeded {
		return r.Success
	}
	return r.Failure
}

func (s *Server) choose(r *pb.TxnRequest, taken map[*pb.TxnRequest]bool) error {
	taken[r] = !slices.ContainsFunc(r.Compare, s.fails)
	for _, op := range branch(r, taken[r]) {
		if id := op.GetRequestPut().GetLease(); id != 0 && s.leases[id] == nil {
			return rpctypes.ErrGRPCLeaseNotFound
		}
		if nested := op.GetRequestTxn(); nested != nil {
			if err := s.choose(nested, taken); err != nil {
				return err
			}
		}
	}
	return nil
}

// fails reports whether some key in the condition's range breaks it. A missing key has zeros, and no value.
func (s *Server) fails(c *pb.Compare) bool {
	found := s.find(c.Key, c.RangeEnd)
	if len(found) == 0 {
		return c.Target == pb.Compare_VALUE || !holds(c, &mvccpb.KeyValue{})
	}
	return slices.ContainsFunc(found, func(kv *mvccpb.KeyValue) bool { return !holds(c, kv) })
}

func holds(c *pb.Compare, kv *mvccpb.KeyValue) bool {
	var order int
	switch c.Target {
	case pb.Compare_VALUE:
		order = bytes.Compare(kv.Value, c.GetValue())
	case pb.Compare_CREATE:
		order = cmp.Compare(kv.CreateRevision, c.GetCreateRevision())
	case pb.Compare_MOD:
		order = cmp.Compare(kv.ModRevision, c.GetModRevision())
	case pb.Compare_VERSION:
		order = cmp.Compare(kv.Version, c.GetVersion())
	case pb.Compare_LEASE:
		order = cmp.Compare(kv.Lease, c.GetLease())
	}
	switch c.Result {
	case pb.Compare_GREATER:
		return order > 0
	case pb.Compare_LESS:
		return order < 0
	}
	return (order == 0) == (c.Result == pb.Compare_EQUAL)
}

func (s *Server) run(r *pb.TxnRequest, taken map[*pb.TxnRequest]bool, header *pb.ResponseHeader) *pb.TxnResponse {
	reply := &pb.TxnResponse{Header: header, Succeeded: taken[r]}
	for _, op := range branch(r, taken[r]) {
		result := &pb.ResponseOp{}
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestRange:
			result.Response = &pb.ResponseOp_ResponseRange{ResponseRange: s.read(op.RequestRange, header)}
		case *pb.RequestOp_RequestPut:
			result.Response = &pb.ResponseOp_ResponsePut{ResponsePut: s.put(op.RequestPut, header)}
		case *pb.RequestOp_RequestDeleteRange:
			result.Response = &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: s.delete(op.RequestDeleteRange, header)}
		case *pb.RequestOp_RequestTxn:
			result.Response = &pb.ResponseOp_ResponseTxn{ResponseTxn: s.run(op.RequestTxn, taken, header)}
		}
		reply.Responses = append(reply.Responses, result)
	}
	return reply
}

func (s *Server) read(r *pb.RangeRequest, header *pb.ResponseHeader) *pb.RangeResponse {
	if r.Revision|r.MinModRevision|r.MaxModRevision|r.MinCreateRevision|r.MaxCreateRevision != 0 ||
		r.SortTarget != pb.RangeRequest_KEY || r.SortOrder == pb.RangeRequest_DESCEND {
		panic("the model of etcd lacks reads of the past, by revision or in another order: " + r.String())
	}
	found := s.find(r.Key, r.RangeEnd)
	reply := &pb.RangeResponse{Header: header, Count: int64(len(found))}
	if r.CountOnly {
		return reply
	}
	reply.More = r.Limit > 0 && r.Limit < reply.Count
	if reply.More {
		found = found[:r.Limit]
	}
	for _, kv := range found {
		if r.KeysOnly {
			kv = &mvccpb.KeyValue{Key: kv.Key, CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision, Version: kv.Version}
		}
		reply.Kvs = append(reply.Kvs, kv)
	}
	return reply
}

func (s *Server) put(r *pb.PutRequest, header *pb.ResponseHeader) *pb.PutResponse {
	if r.IgnoreLease || r.IgnoreValue {
		panic("the model of etcd lacks puts that keep the value or the lease")
	}
	old, revision := s.keys[string(r.Key)], s.revision+1
	kv := &mvccpb.KeyValue{
		Key: r.Key, Value: r.Value, Lease: r.Lease,
		CreateRevision: cmp.Or(old.GetCreateRevision(), revision), ModRevision: revision, Version: old.GetVersion() + 1,
	}
	s.keys[string(r.Key)] = kv
	s.pending = append(s.pending, &mvccpb.Event{Type: mvccpb.PUT, Kv: kv, PrevKv: old})
	if !r.PrevKv {
		old = nil
	}
	return &pb.PutResponse{Header: header, PrevKv: old}
}

func (s *Server) delete(r *pb.DeleteRangeRequest, header *pb.ResponseHeader) *pb.DeleteRangeResponse {
	found := s.find(r.Key, r.RangeEnd)
	for _, kv := range found {
		s.remove(kv)
	}
	reply := &pb.DeleteRangeResponse{Header: header, Deleted: int64(len(found))}
	if r.PrevKv {
		reply.PrevKvs = found
	}
	return reply
}

func (s *Server) remove(kv *mvccpb.KeyValue) {
	delete(s.keys, string(kv.Key))
	s.pending = append(s.pending,
		&mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{Key: kv.Key, ModRevision: s.revision + 1}, PrevKv: kv})
}
