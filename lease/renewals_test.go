package lease

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"oarlock.dev/oarlock/internal/etcdtest"
)

// traffic counts a client's logins and renewals, and can silence the streams that it has open.
type traffic struct {
	logins, renewals atomic.Int32
	// Streams numbered below silentBelow send nothing.
	streams, silentBelow atomic.Int32
}

type countedStream struct {
	grpc.ClientStream
	*traffic
	number int32
}

func (s countedStream) SendMsg(m any) error {
	if _, renews := m.(*etcdserverpb.LeaseKeepAliveRequest); renews {
		if s.renewals.Add(1); s.number < s.silentBelow.Load() {
			return nil
		}
	}
	return s.ClientStream.SendMsg(m)
}

// logIn starts an etcd that has authentication on, and returns a client of it.
func logIn(t *testing.T) (*clientv3.Client, *traffic) {
	server := etcdtest.Start(t, func(c *embed.Config) { c.BcryptCost = 4 })
	root, ctx := server.Client(), t.Context()
	_, err := root.UserAdd(ctx, "root", "secret")
	must(t, err)
	_, err = root.UserGrantRole(ctx, "root", "root")
	must(t, err)
	_, err = root.AuthEnable(ctx)
	must(t, err)

	seen := &traffic{}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{server.Endpoint()}, Username: "root", Password: "secret", Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
				if strings.HasSuffix(method, "/Authenticate") {
					seen.logins.Add(1)
				}
				return invoke(ctx, method, request, reply, conn, options...)
			}),
			grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				stream, err := open(ctx, desc, conn, method, options...)
				return countedStream{stream, seen, seen.streams.Add(1) - 1}, err
			}),
		},
	})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client, seen
}

// longLease returns a renewer of a lease that outlasts the test.
func longLease(t *testing.T, client *clientv3.Client) (renew func(context.Context)) {
	const seconds = 600
	grant, err := client.Grant(t.Context(), seconds)
	must(t, err)
	send := renewer(t.Context(), client, grant.ID)
	return func(ctx context.Context) {
		if ttl, err := send(ctx); ctx.Err() == nil && (err != nil || ttl != seconds) {
			t.Errorf("a renewal gave %d s, %v", ttl, err)
		}
	}
}

func TestRenewalsShareOneLogin(t *testing.T) {
	t.Parallel()
	client, seen := logIn(t)
	renew, before := longLease(t, client), seen.logins.Load()
	for range 10 {
		renew(t.Context())
	}
	if logins := seen.logins.Load() - before; logins != 1 || seen.renewals.Load() != 10 {
		t.Errorf("%d renewals took %d logins", seen.renewals.Load(), logins)
	}
}

func TestASilentStreamCostsOneRenewal(t *testing.T) {
	t.Parallel()
	client, seen := logIn(t)
	renew := longLease(t, client)
	renew(t.Context())

	seen.silentBelow.Store(seen.streams.Load())
	lost, giveUp := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	waiting.Go(func() { renew(lost) })
	for seen.renewals.Load() < 2 {
		time.Sleep(time.Millisecond)
	}
	renew(t.Context())
	giveUp()
	waiting.Wait()
	renew(t.Context())
	if n := seen.streams.Load(); n != 2 {
		t.Errorf("%d streams were opened", n)
	}
}

func TestRenewalsComeFasterOnlyInTrouble(t *testing.T) {
	for name, c := range map[string]struct {
		takes time.Duration
		// Of each so many renewals, only the first is answered.
		oneIn, want int32
	}{
		"prompt":      {time.Millisecond, 1, 60},
		"slow":        {500 * time.Millisecond, 1, 177},
		"mostly lost": {time.Millisecond, 6, 175},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &Session{deadline: time.Now().Add(ttl - margin)}
			s.ctx, s.end = context.WithCancelCause(t.Context())
			var sent atomic.Int32
			s.renewals.Go(func() {
				s.keepAlive(func(context.Context) (int64, error) {
					if sent.Add(1)%c.oneIn != 1%c.oneIn {
						return 0, context.DeadlineExceeded
					}
					time.Sleep(c.takes)
					return int64(ttl / time.Second), nil
				}, ttl)
			})
			time.Sleep(time.Minute + time.Second/10)
			if n := sent.Load(); !s.Live() || n < c.want-5 || n > c.want+5 {
				t.Errorf("%s: %d renewals in a minute, and the session's end: %v", name, n, context.Cause(s.ctx))
			}
			s.end(errClosed)
			s.renewals.Wait()
		})
	}
}

func TestARenewalOutlastsItsToken(t *testing.T) {
	t.Parallel()
	client, seen := logIn(t)
	renew := longLease(t, client)
	renew(t.Context())
	// This voids the user's tokens.
	_, err := client.UserChangePassword(t.Context(), "root", "secret")
	must(t, err)
	before := seen.logins.Load()
	if renew(t.Context()); seen.logins.Load() == before {
		t.Error("the old token was still taken")
	}
}

func TestASessionWithAPasswordLearnsOfItsEnd(t *testing.T) {
	t.Parallel()
	client, _ := logIn(t)
	session, err := Open(t.Context(), client, prefix, ttl, Profile{Name: "revoked"})
	must(t, err)
	_, err = client.Revoke(t.Context(), session.lease)
	must(t, err)
	(&member{Session: session, t: t}).awaitEnd(errRevoked)
	must(t, session.Close())
}
