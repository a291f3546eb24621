package lease

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// A renewFunc renews a lease once, and returns its TTL in seconds. It may be called concurrently.
type renewFunc func(context.Context) (ttl int64, err error)

// renewer returns the way to renew a lease for as long as ctx lasts.
func renewer(ctx context.Context, client *clientv3.Client, id clientv3.LeaseID) renewFunc {
	once := func(ctx context.Context) (int64, error) {
		reply, err := client.KeepAliveOnce(ctx, id)
		if err != nil {
			return 0, err
		}
		return reply.TTL, nil
	}
	// A client that was put together from parts has no connection of its own.
	if client.ActiveConnection() == nil {
		return once
	}
	remote := etcdserverpb.NewLeaseClient(client.ActiveConnection())
	streams := &renewalStreams{ctx: ctx, remote: remote, id: id, idle: make(chan renewalStream, 1)}
	return func(ctx context.Context) (int64, error) {
		ttl, err := streams.renew(ctx)
		switch {
		case err != nil:
			// The stream's member or its token has gone. The client's own call tries until another answers.
			return once(ctx)
		case ttl <= 0:
			return 0, rpctypes.ErrLeaseNotFound
		}
		return ttl, nil
	}
}

// renewalStreams keeps a stream from one renewal to the next. KeepAliveOnce opens its own, which takes more packets.
// Also, etcd's client logs in for each new stream, which costs the server a password hash and a write.
//
// A stream carries one renewal at a time, so that a reply is always to the request whose time was noted. A renewal
// that finds none idle opens another, perhaps to another member, and so does not queue behind a silent one.
type renewalStreams struct {
	ctx    context.Context
	remote etcdserverpb.LeaseClient
	id     clientv3.LeaseID
	// idle holds at most one stream, since each idle stream to a member that has gone silent would cost a renewal.
	idle chan renewalStream
}

type renewalStream struct {
	etcdserverpb.Lease_LeaseKeepAliveClient
	ctx   context.Context
	close context.CancelFunc
}

func (r *renewalStreams) renew(ctx context.Context) (ttl int64, err error) {
	var stream renewalStream
	select {
	case stream = <-r.idle:
	default:
		stream.ctx, stream.close = context.WithCancel(r.ctx)
	}
	stopClosing := context.AfterFunc(ctx, stream.close)
	ttl, err = r.exchange(&stream)
	if stopClosing() && err == nil {
		select {
		case r.idle <- stream:
			return ttl, nil
		default:
		}
	}
	stream.close()
	return ttl, err
}

func (r *renewalStreams) exchange(stream *renewalStream) (_ int64, err error) {
	if stream.Lease_LeaseKeepAliveClient == nil {
		if stream.Lease_LeaseKeepAliveClient, err = r.remote.LeaseKeepAlive(stream.ctx, grpc.WaitForReady(true)); err != nil {
			return 0, err
		}
	}
	if err := stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(r.id)}); err != nil {
		return 0, err
	}
	reply, err := stream.Recv()
	return reply.GetTTL(), err
}
