// Package runtimetuning fits Go's runtime to a replica's load, so that a replica with a small share of the work has a small cost.
//
// Go's defaults suit a process that is busy. In one that is not, three costs stay as they are while the work shrinks:
//
//   - Each event wakes a second thread, which looks for work and finds none. So a replica runs on one thread until it
//     uses half a core, and then on as many as Go would choose.
//   - A small heap is collected after every few MiB, and each collection scans the same long-lived objects. So the heap may
//     always grow by [minHeapGrowth] between collections.
//   - The first system call after a pause wakes the runtime's monitor thread, which then polls every 20 µs. So on Linux, the
//     connections that [Dial] makes bypass it. The monitor still wakes for each timer, and so at least as often as the etcd lease
//     is renewed. Only then does it preempt a goroutine that has been computing since the pause.
//
// GOMAXPROCS turns the first off, and GOGC the second.
package runtimetuning

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"oarlock.dev/oarlock/internal/cputime"
)

const (
	minHeapGrowth = 24 << 20
	// minHeap is the least that Go's collector counts the heap as.
	minHeap          = 4 << 20
	defaultGCPercent = 100

	// A process is busy above busyCores. It is quiet again after quietFor below quietCores.
	busyCores  = 0.5
	quietCores = 0.25
	quietFor   = 10 * time.Second
	// shortestSample is too long for one large reconcile to make the process seem busy.
	shortestSample = 100 * time.Millisecond
	// sampleEvery is for work that allocates nothing. Any other is noticed sooner, after a collection.
	sampleEvery = 5 * time.Second
)

// Start tunes the runtime for the rest of the process's life.
func Start(getenv func(string) string) {
	if getenv("GOGC") == "" {
		adjust := func() { debug.SetGCPercent(gcPercent(scannedHeap())) }
		adjust()
		afterEachCollection(adjust)
	}
	if getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
		s := &sampler{at: time.Now(), used: cputime.Used()}
		afterEachCollection(s.sample)
		go func() {
			for range time.Tick(sampleEvery) {
				s.sample()
			}
		}()
	}
}

// gcPercent returns the GOGC under which a heap grows by its own size or by minHeapGrowth, whichever is more.
func gcPercent(heap uint64) int {
	return max(defaultGCPercent, int(100*minHeapGrowth/max(heap, minHeap)))
}

// scannedHeap returns the size that GOGC is a percentage of.
func scannedHeap() (size uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	for _, s := range samples {
		size += s.Value.Uint64()
	}
	return size
}

// afterEachCollection has the collector call do, by leaving it an object to free each time.
func afterEachCollection(do func()) {
	// An object with a pointer in it is allocated alone, and so is freed as soon as it can be.
	runtime.AddCleanup(new(*int), func(do func()) {
		do()
		afterEachCollection(do)
	}, do)
}

// load says whether a process is busy, and if so for how long it has been using little.
type load struct {
	busy  bool
	quiet time.Duration
}

// after returns the load once the process has used so much CPU time in so much real time.
func (l load) after(used, elapsed time.Duration) load {
	cores := used.Seconds() / elapsed.Seconds()
	switch {
	case cores > busyCores:
		return load{busy: true}
	case !l.busy || cores >= quietCores:
		return load{busy: l.busy}
	case l.quiet+elapsed >= quietFor:
		return load{}
	}
	return load{busy: true, quiet: l.quiet + elapsed}
}

// A sampler sets GOMAXPROCS by the process's load.
type sampler struct {
	mu   sync.Mutex
	at   time.Time
	used time.Duration
	load load
}

func (s *sampler) sample() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, used := time.Now(), cputime.Used()
	if now.Sub(s.at) < shortestSample {
		return
	}
	next := s.load.after(used-s.used, now.Sub(s.at))
	switch {
	case next.busy && !s.load.busy:
		runtime.SetDefaultGOMAXPROCS()
	case s.load.busy && !next.busy:
		runtime.GOMAXPROCS(1)
	}
	s.at, s.used, s.load = now, used, next
}
