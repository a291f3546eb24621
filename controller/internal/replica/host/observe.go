package host

import (
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/observe/metrics"
)

func (r *running) report(reading metrics.Reading) {
	r.operator.CollectGauges(reading)
	reading.Max(metrics.Overdue, r.queue.measure(reading).Seconds(), strconv.Itoa(r.operator.Term.Shard))
}

func (q *queue) report(reading metrics.Reading) { q.measure(reading) }

// measure adds the queue's part to its scheduler's gauges, and returns the longest that a job has waited for a pass or its end.
func (q *queue) measure(reading metrics.Reading) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	var due, busy float64
	var waited, longest, unfinished time.Duration
	now := time.Now()
	for _, j := range q.jobs {
		if j.urgency != settled {
			due++
			waited = max(waited, now.Sub(j.dueAt))
		}
		if j.running {
			busy++
			longest, unfinished = max(longest, now.Sub(j.startedAt)), unfinished+now.Sub(j.startedAt)
		}
	}
	reading.Add(metrics.QueueDepth, due, q.name)
	reading.Add(metrics.WorkersBusy, busy, q.name)
	reading.Add(metrics.QueueUnfinished, unfinished.Seconds(), q.name)
	reading.Max(metrics.QueueLongest, longest.Seconds(), q.name)
	return max(waited, longest)
}

// reportLocks has the gauges of locks read until stop is called.
func (h *Host) reportLocks() (stop func()) {
	return metrics.RegisterCollector(func(reading metrics.Reading) {
		var desks []*locks.ShardLocks
		for _, r := range h.running() {
			desks = append(desks, r.operator.Term.Permits)
		}
		locks.CollectGauges(reading, desks)
	})
}
