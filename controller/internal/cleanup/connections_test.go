package cleanup

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAReplicaHasItsShardsPartOfTheConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shards = 16
		c := newConnections(nil, shards)
		lost, lose := context.WithCancel(t.Context())
		c.addShard(lost)
		c.addShard(t.Context())
		expect := func(want int32) {
			ctx, cancel := context.WithCancel(t.Context())
			var inUse atomic.Int32
			for range maxConnections {
				go c.use(ctx, func() error { //nolint:errcheck // It ends only by ctx.
					inUse.Add(1)
					<-ctx.Done()
					return nil
				})
			}
			if synctest.Wait(); inUse.Load() != want {
				t.Errorf("%d connections are in use, want %d", inUse.Load(), want)
			}
			cancel()
			synctest.Wait()
		}
		expect(2 * maxConnections / shards)
		lose()
		synctest.Wait()
		expect(maxConnections / shards)
	})
}
