// Package backpressure keeps Go's run queue short in a process that is short of CPU.
//
// Go has no priorities. The renewal of a lease passes through several goroutines, and each waits behind all that are
// runnable. With 32 reconciles in flight on 0.04 of a core, those waits can add up to more than the lease lasts.
// So new work calls [Wait] first, and queues there while the work that has begun drains.
//
// Work is held back only while other goroutines are runnable, so no CPU time goes unused, and work that waits for
// a slow server holds nothing back. The state is the process's, as the run queue is.
package backpressure

import (
	"context"
	"hash/crc32"
	"runtime"
	runtimemetrics "runtime/metrics"
	"time"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

const (
	// maxRunnable is the longest run queue that holds nothing back.
	maxRunnable = 8
	// perRound is how many callers go on each time that the run queue turns over. Thus reconciles that
	// compute for long, or hang, slow the rest down but do not stop them.
	perRound = 4
)

// turns has an element for each caller that is in the run queue. The others wait for it, first come, first served.
var turns = make(chan struct{}, perRound)

// entrances lets only a few callers of each namespace wait for a turn, so that a flood keeps another namespace
// waiting for one round. Namespaces share these by a hash.
var entrances = func() (all [64]chan struct{}) {
	for i := range all {
		all[i] = make(chan struct{}, perRound)
	}
	return all
}()

// Wait returns at once if the run queue is short. Otherwise it returns when the caller has had its turn, or ctx has ended.
func Wait(ctx context.Context, namespace string) {
	if !busy() {
		return
	}
	began := time.Now()
	defer func() { metrics.Backpressure.Observe(time.Since(began)) }()
	for _, room := range []chan struct{}{entrances[crc32.ChecksumIEEE([]byte(namespace))%uint32(len(entrances))], turns} {
		select {
		case room <- struct{}{}:
			defer func() { <-room }()
		case <-ctx.Done():
			return
		}
	}
	if busy() {
		runtime.Gosched()
	}
}

func busy() bool {
	sample := []runtimemetrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	runtimemetrics.Read(sample)
	return sample[0].Value.Uint64() > maxRunnable
}
