package replica

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/internal/replica/backpressure"
	"oarlock.dev/oarlock/controller/internal/replica/queue"
	"oarlock.dev/oarlock/controller/internal/store"
)

const floodSize = 256

// A flood is work that always wants the CPU.
type flood struct {
	runs    atomic.Int64
	stopped atomic.Bool
}

func (f *flood) compute() {
	f.runs.Add(1)
	runtime.Gosched()
}

// RoundTrip stands for the decoding of a reply.
func (f *flood) RoundTrip(*http.Request) (*http.Response, error) {
	f.compute()
	return &http.Response{Body: http.NoBody}, nil
}

// expectShortRunQueue counts how much of the flood runs while another goroutine waits in the run queue, as a renewal does.
func (f *flood) expectShortRunQueue(t *testing.T) {
	var ahead []int64
	for f.runs.Load() < 100*floodSize {
		before := f.runs.Load()
		runtime.Gosched()
		ahead = append(ahead, f.runs.Load()-before)
	}
	f.stopped.Store(true)
	if slices.Sort(ahead); ahead[len(ahead)/2] > floodSize/8 {
		t.Errorf("at the median, %d of %d went first", ahead[len(ahead)/2], floodSize)
	}
}

func TestARenewalWaitsBehindFewRequests(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	f := &flood{}
	transport := &Transport{Next: f, Backpressure: true}
	var senders sync.WaitGroup
	defer senders.Wait()
	for range floodSize {
		senders.Go(func() {
			for request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil); !f.stopped.Load(); {
				if response, err := transport.RoundTrip(request); err != nil || response.Body.Close() != nil {
					t.Error(err)
				}
			}
		})
	}
	f.expectShortRunQueue(t)
}

func TestARenewalWaitsBehindFewReconciles(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	f, q := &flood{}, queue.NewPool("test", floodSize).NewQueue()
	defer q.Close()
	for i := range floodSize {
		q.Add([]store.Key{{Name: strconv.Itoa(i)}}, queue.High)
	}
	q.Open(func(key store.Key) (never time.Time) {
		f.compute()
		q.Add([]store.Key{key}, queue.High)
		return never
	})
	f.expectShortRunQueue(t)
}

func TestAFloodHoldsAnotherNamespaceBackForFewRounds(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stopped atomic.Bool
	var passed atomic.Int64
	var group sync.WaitGroup
	defer group.Wait()
	defer stopped.Store(true)
	for i := range floodSize {
		group.Go(func() {
			// Some only compute, which keeps the run queue long.
			for ; !stopped.Load(); runtime.Gosched() {
				if i%8 != 0 {
					backpressure.Wait(t.Context(), "flood")
					passed.Add(1)
				}
			}
		})
	}
	var ahead []int64
	for range 101 {
		runtime.Gosched()
		before := passed.Load()
		backpressure.Wait(t.Context(), "quiet")
		ahead = append(ahead, passed.Load()-before)
	}
	if slices.Sort(ahead); ahead[len(ahead)/2] > floodSize/8 {
		t.Errorf("at the median, %d of %d went first", ahead[len(ahead)/2], floodSize)
	}
}
