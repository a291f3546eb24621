package etcdmodel

import (
	"context"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"oarlock.dev/oarlock/internal/link"
)

// Client returns a client of the server. A call that is not modelled panics.
func (s *Server) Client(name string, via link.Link) *clientv3.Client {
	c := connection{server: s, name: name, link: via}
	client := clientv3.NewCtxClient(context.Background())
	client.KV, client.Lease, client.Watcher = clientv3.NewKVFromKVClient(keyClient{connection: c},
		nil), leaseClient{connection: c}, watchClient{connection: c}
	return client
}

type connection struct {
	server *Server
	name   string
	link   link.Link
}

func call[T any](ctx context.Context, c connection, request link.Request, serve func() (*T, error)) (*T, error) {
	request.Serve = func() (any, error) { return serve() }
	reply, err := c.link.Call(ctx, request)
	if err != nil {
		return nil, err
	}
	return reply.(*T), nil
}

type keyClient struct {
	pb.KVClient
	connection
}

func (c keyClient) Txn(ctx context.Context, r *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	what, write := describe(r)
	return call(ctx, c.connection, link.Request{What: what, Write: write}, func() (*pb.TxnResponse, error) { return c.server.txn(r) })
}

// describe names what a transaction does if it succeeds, and reports whether it may write.
func describe(r *pb.TxnRequest) (what string, write bool) {
	words := []string{"etcd"}
	for _, op := range r.Success {
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestRange:
			words = append(words, "get", string(op.RequestRange.Key))
		case *pb.RequestOp_RequestPut:
			words, write = append(words, "put", string(op.RequestPut.Key)), true
		case *pb.RequestOp_RequestDeleteRange:
			words, write = append(words, "delete", string(op.RequestDeleteRange.Key)), true
		case *pb.RequestOp_RequestTxn:
			nested, _ := describe(op.RequestTxn)
			words, write = append(words, "("+nested+")"), true
		}
	}
	return strings.Join(words, " "), write
}

func (c keyClient) alone(ctx context.Context, op *pb.RequestOp) (*pb.ResponseOp, error) {
	reply, err := c.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		return nil, err
	}
	return reply.Responses[0], nil
}

func (c keyClient) Range(ctx context.Context, r *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	reply, err := c.alone(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}})
	return reply.GetResponseRange(), err
}

func (c keyClient) Put(ctx context.Context, r *pb.PutRequest, _ ...grpc.CallOption) (*pb.PutResponse, error) {
	reply, err := c.alone(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: r}})
	return reply.GetResponsePut(), err
}

func (c keyClient) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest, _ ...grpc.CallOption) (*pb.DeleteRangeResponse, error) {
	reply, err := c.alone(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}})
	return reply.GetResponseDeleteRange(), err
}

func (c keyClient) Compact(ctx context.Context, r *pb.CompactionRequest, _ ...grpc.CallOption) (*pb.CompactionResponse, error) {
	return call(ctx, c.connection, link.Request{What: "etcd compact", Write: true}, func() (*pb.CompactionResponse, error) {
		c.server.compact(r.Revision)
		return &pb.CompactionResponse{Header: c.server.header()}, nil
	})
}

type leaseClient struct {
	clientv3.Lease
	connection
}

func (leaseClient) Close() error { return nil }

func (c leaseClient) Grant(ctx context.Context, seconds int64) (*clientv3.LeaseGrantResponse, error) {
	return call(ctx, c.connection, link.Request{What: "etcd grant", Write: true}, func() (*clientv3.LeaseGrantResponse, error) {
		return &clientv3.LeaseGrantResponse{ResponseHeader: c.server.header(),
			ID: clientv3.LeaseID(c.server.grant(c.name, seconds)), TTL: seconds}, nil
	})
}

func (c leaseClient) KeepAliveOnce(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	request := link.Request{What: "etcd renew " + strconv.FormatInt(int64(id), 16), Write: true}
	return call(ctx, c.connection, request, func() (*clientv3.LeaseKeepAliveResponse, error) {
		seconds, err := c.server.renew(int64(id))
		return &clientv3.LeaseKeepAliveResponse{ResponseHeader: c.server.header(), ID: id, TTL: seconds}, err
	})
}

func (c leaseClient) Revoke(ctx context.Context, id clientv3.LeaseID) (*clientv3.LeaseRevokeResponse, error) {
	request := link.Request{What: "etcd revoke " + strconv.FormatInt(int64(id), 16), Write: true}
	return call(ctx, c.connection, request, func() (*clientv3.LeaseRevokeResponse, error) {
		err := c.server.revoke(int64(id))
		return &clientv3.LeaseRevokeResponse{Header: c.server.header()}, err
	})
}

type watchClient struct {
	clientv3.Watcher
	connection
}

func (watchClient) Close() error { return nil }

// Watch ends when its connection breaks, as a real one may.
func (c watchClient) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	op, out := clientv3.OpGet(key, options...), make(chan clientv3.WatchResponse)
	batches, err := c.link.Stream(ctx, "etcd watch "+key, func(send func(any)) func() {
		return c.server.watch(&watcher{op: op, next: op.Rev(), send: send})
	})
	if err != nil {
		close(out)
		return out
	}
	go func() {
		defer close(out)
		for {
			select {
			case batch, open := <-batches:
				if !open {
					return
				}
				select {
				case out <- batch.(clientv3.WatchResponse):
				case <-ctx.Done():
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return out
}
