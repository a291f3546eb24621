package host

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"oarlock.dev/oarlock/controller/internal/store"
)

func keys(names string) (all []store.Key) {
	for key := range strings.FieldsSeq(names) {
		namespace, name, _ := strings.Cut(key, "/")
		all = append(all, store.Key{Namespace: namespace, Name: name})
	}
	return all
}

// passes records passes, each of which takes a second, as KEY@START.
type passes struct {
	began time.Time
	// again is how long after its first pass a workflow wants another.
	again map[string]time.Duration

	mu  sync.Mutex
	log []string
}

func (p *passes) pass(key store.Key) (next time.Time) {
	p.mu.Lock()
	p.log = append(p.log, key.String()+"@"+time.Since(p.began).String())
	wait, wanted := p.again[key.String()]
	delete(p.again, key.String())
	p.mu.Unlock()
	time.Sleep(time.Second)
	if wanted {
		return time.Now().Add(wait)
	}
	return next
}

func TestScheduling(t *testing.T) {
	for name, story := range map[string]struct {
		perNamespace int
		again        map[string]time.Duration
		play         func(q *queue, open func())
		want         string
	}{
		"a burst holds up only its own namespace": {2, nil, func(q *queue, open func()) {
			q.add(keys("a/1 a/2 a/1 a/3 a/4 a/5 b/1"), news)
			open()
		}, "a/1@0s a/2@0s a/3@1s a/4@1s a/5@2s b/1@0s"},
		"news during a pass makes one more": {2, nil, func(q *queue, open func()) {
			open()
			q.add(keys("a/1"), news)
			q.add(keys("a/1 a/1"), news)
		}, "a/1@0s a/1@1s"},
		"news goes before the backlog, which still gets turns": {1, nil, func(q *queue, open func()) {
			q.add(keys("a/old1 a/old2 a/1"), backlog)
			q.add(keys("a/1 a/2 a/3"), news)
			open()
		}, "a/1@0s a/2@1s a/3@3s a/old1@2s a/old2@4s"},
		"arrivals go after the news and before the backlog": {1, nil, func(q *queue, open func()) {
			q.add(keys("a/old"), backlog)
			q.add(keys("a/new"), arrival)
			q.add(keys("a/1"), news)
			open()
		}, "a/1@0s a/new@1s a/old@2s"},
		"a timer makes a pass": {1, map[string]time.Duration{"a/1": 5 * time.Second}, func(q *queue, open func()) {
			q.add(keys("a/1"), news)
			open()
		}, "a/1@0s a/1@6s"},
		"an earlier pass replaces a timer": {1, map[string]time.Duration{"a/1": 5 * time.Second}, func(q *queue, open func()) {
			q.add(keys("a/1"), news)
			open()
			time.Sleep(2 * time.Second)
			q.add(keys("a/1"), news)
		}, "a/1@0s a/1@2s"},
		"closing finishes only what is in flight": {1, map[string]time.Duration{"a/1": time.Second}, func(q *queue, open func()) {
			q.add(keys("a/1 a/2"), news)
			open()
			q.close()
			q.add(keys("b/1"), news)
		}, "a/1@0s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, q := &passes{began: time.Now(), again: story.again}, newScheduler("test", story.perNamespace).newQueue()
				story.play(q, func() { q.open(p.pass) })
				time.Sleep(time.Minute)
				q.close()
				if slices.Sort(p.log); strings.Join(p.log, " ") != story.want {
					t.Errorf("passes = %v, want %s", p.log, story.want)
				}
				if q.workers != 0 || len(q.lines) != 0 {
					t.Errorf("%d workers and %d lines are left", q.workers, len(q.lines))
				}
			})
		})
	}
}

func TestEndlessNewsStarvesNoArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, passes := newScheduler("test", 1).newQueue(), 0
		q.add(keys("a/busy"), news)
		q.add(keys("a/new"), arrival)
		q.open(func(key store.Key) time.Time {
			if key.Name == "new" && passes != arrivalTurn-1 {
				t.Errorf("the arrival waited for %d passes", passes)
			}
			if passes++; passes < 10*arrivalTurn {
				q.add(keys("a/busy"), news)
			}
			return time.Time{}
		})
		synctest.Wait()
		q.close()
	})
}
