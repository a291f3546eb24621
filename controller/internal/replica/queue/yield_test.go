package queue

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

func TestWorkThatYieldsIsDoneOnceTheNamespaceIsQuiet(t *testing.T) {
	const workers, count, busyFor = 8, maxYielded + 100, time.Hour
	synctest.Test(t, func(t *testing.T) {
		q, began := NewPool("test", workers).NewQueue(), time.Now()
		var early, late, elsewhere atomic.Int32
		q.Open(func(key store.Key) time.Time {
			switch {
			case key.UID == "":
				time.Sleep(busyFor)
			case q.Yield(key):
				return time.Now().Add(100 * busyFor)
			case key.Namespace != "a":
				elsewhere.Add(1)
			case time.Since(began) < busyFor:
				early.Add(1)
			default:
				late.Add(1)
			}
			return time.Time{}
		})
		q.Add(keys("a/1 a/2 a/3"), High)
		for i := range count {
			q.Add([]store.Key{{Namespace: "a", Name: fmt.Sprint(i), UID: "yields"}}, High)
		}
		q.Add([]store.Key{{Namespace: "b", UID: "yields"}}, High)
		time.Sleep(2 * busyFor)
		if early.Load() != count-maxYielded || late.Load() != maxYielded || elsewhere.Load() != 1 {
			t.Errorf("%d were done while it was busy, %d afterwards, and %d in another namespace", early.Load(), late.Load(), elsewhere.Load())
		}
		if q.Close(); q.pool.workers != 0 || len(q.pool.namespaces) != 0 {
			t.Errorf("%d workers and %d namespaces are left", q.pool.workers, len(q.pool.namespaces))
		}
	})
}
