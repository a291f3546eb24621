package host

import (
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxPasses bounds the passes that a replica runs at once, over all namespaces.
const maxPasses = 512

// The most urgent job goes first, but once in so many turns a lesser one does, so that none starves. Arrivals
// get fewer turns than a short workflow takes passes, or a burst would still all be in progress at once.
const (
	backlogTurn = 4
	arrivalTurn = 15
)

// scheduler runs the passes of all of a replica's shards. Namespaces take turns, and each has a
// limit on its passes in flight: without one, a burst would queue inside the API server, where
// every other namespace's requests wait behind it. A worker lives only while there is work.
type scheduler struct {
	// name labels its metrics.
	name         string
	perNamespace int

	mu    sync.Mutex
	lines map[string]*line
	// turns holds the lines that have a job waiting and room to run it.
	turns   []*line
	workers int
}

// line is one namespace's waiting jobs. An entry whose job has moved on is skipped.
type line struct {
	namespace string
	waiting   [news + 1][]*job
	served    int
	running   int
	hasTurn   bool
}

// queue is one term's part in the scheduler. The scheduler's lock guards it.
type queue struct {
	*scheduler
	pass           func(store.Key) (next time.Time)
	jobs           map[store.Key]*job
	opened, closed bool
	// early holds the jobs that came before it was opened.
	early    []*job
	inFlight sync.WaitGroup
}

// job is a workflow that waits for a pass or a timer, or is in a pass.
type job struct {
	queue   *queue
	key     store.Key
	urgency urgency
	running bool
	timer   *time.Timer
	// dueAt is when it came to want its next pass, and startedAt when its last began.
	dueAt, startedAt time.Time
}

// urgency is why a job wants a pass.
type urgency int

const (
	settled urgency = iota
	// backlog is a workflow that was merely listed. Most of those are idle.
	backlog
	// arrival is a workflow that has yet to begin. A busy replica first gets on with those that have.
	arrival
	news
)

func newScheduler(name string, perNamespace int) *scheduler {
	return &scheduler{name: name, perNamespace: perNamespace, lines: map[string]*line{}}
}

// newQueue returns a queue that collects jobs, and runs none until it is opened.
func (s *scheduler) newQueue() *queue { return &queue{scheduler: s, jobs: map[store.Key]*job{}} }

// add asks for a pass over each workflow. A burst of calls for one makes one pass.
func (q *queue) add(keys []store.Key, why urgency) {
	if len(keys) == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	for _, key := range keys {
		j := q.jobs[key]
		if j == nil {
			j = &job{queue: q, key: key}
			q.jobs[key] = j
		}
		if j.urgency == settled {
			j.dueAt = time.Now()
			metrics.QueueAdds.Inc(q.name)
		}
		if why > j.urgency {
			j.urgency = why
			q.enqueue(j)
		}
	}
	q.hire()
}

// open starts the passes. Each returns when the next is due, or the zero time.
func (q *queue) open(pass func(store.Key) time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pass, q.opened = pass, true
	for _, j := range q.early {
		q.enqueue(j)
	}
	q.early = nil
	q.hire()
}

// close waits for the passes in flight. What still waits is the next owner's to do.
func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	for _, j := range q.jobs {
		j.urgency = settled
		j.stopTimer()
	}
	q.mu.Unlock()
	q.inFlight.Wait()
}

func (j *job) stopTimer() {
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

func (q *queue) enqueue(j *job) {
	if !q.opened {
		q.early = append(q.early, j)
		return
	}
	if j.running {
		return
	}
	l := q.lines[j.key.Namespace]
	if l == nil {
		l = &line{namespace: j.key.Namespace}
		q.lines[l.namespace] = l
	}
	l.waiting[j.urgency] = append(l.waiting[j.urgency], j)
	q.review(l)
}

// review gives a line a turn if it can use one, and forgets it if it is unused.
func (s *scheduler) review(l *line) {
	switch waiting := l.mostUrgent() != settled; {
	case l.hasTurn:
	case waiting && l.running < s.perNamespace:
		l.hasTurn, s.turns = true, append(s.turns, l)
	case !waiting && l.running == 0:
		delete(s.lines, l.namespace)
	}
}

// hire starts a worker for each job that may run now.
func (s *scheduler) hire() {
	for s.workers < maxPasses {
		j := s.take()
		if j == nil {
			return
		}
		s.workers++
		go s.work(j)
	}
}

// take marks the next job as running and returns it, or nil if none may run.
func (s *scheduler) take() *job {
	for len(s.turns) > 0 {
		l := s.turns[0]
		l.hasTurn, s.turns = false, s.turns[1:]
		j := l.pop()
		if j != nil {
			j.urgency, j.running, j.startedAt = settled, true, time.Now()
			metrics.QueueLatency.Observe(j.startedAt.Sub(j.dueAt), s.name)
			j.stopTimer()
			j.queue.inFlight.Add(1)
			l.running++
		}
		if s.review(l); j != nil {
			return j
		}
	}
	return nil
}

func (l *line) mostUrgent() urgency {
	most := news
	for most > settled && len(l.waiting[most]) == 0 {
		most--
	}
	return most
}

func (l *line) pop() *job {
	for next := l.mostUrgent(); next != settled; next = l.mostUrgent() {
		switch l.served++; {
		case l.served%arrivalTurn == 0 && len(l.waiting[arrival]) > 0:
			next = arrival
		case l.served%backlogTurn == 0 && len(l.waiting[backlog]) > 0:
			next = backlog
		}
		from := &l.waiting[next]
		j := (*from)[0]
		(*from)[0], *from = nil, (*from)[1:]
		if j.urgency != settled && !j.running {
			return j
		}
	}
	return nil
}

func (s *scheduler) work(j *job) {
	for j != nil {
		next := j.queue.pass(j.key)
		metrics.QueueDuration.Observe(time.Since(j.startedAt), s.name)
		s.mu.Lock()
		j.queue.finish(j, next)
		if j = s.take(); j == nil {
			s.workers--
		}
		s.hire()
		s.mu.Unlock()
	}
}

func (q *queue) finish(j *job, next time.Time) {
	defer q.inFlight.Done()
	l := q.lines[j.key.Namespace]
	j.running = false
	l.running--
	switch {
	case q.closed:
	case j.urgency != settled:
		q.enqueue(j)
	case next.IsZero():
		delete(q.jobs, j.key)
	default:
		j.timer = time.AfterFunc(time.Until(next), func() { q.add([]store.Key{j.key}, news) })
	}
	q.review(l)
}
