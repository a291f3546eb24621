package replica

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLeaseTimeoutFollowsTheTimeThatCallsTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p leaseTimeout
		for i, call := range []struct{ allowed, takes time.Duration }{{3, 3}, {6, 4}, {8, 8}, {10, 1}, {3, 0}} {
			ctx, done := p.bound(t.Context())
			if deadline, _ := ctx.Deadline(); time.Until(deadline) != call.allowed*time.Second {
				t.Errorf("call %d may take %s, want %d s", i, time.Until(deadline), call.allowed)
			}
			time.Sleep(call.takes * time.Second)
			done()
		}
	})
}
