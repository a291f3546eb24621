package queue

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

// recorder records reconciles, each of which takes a second, as KEY@START.
type recorder struct {
	began time.Time
	// again is how long after its first reconcile a workflow wants another.
	again map[string]time.Duration

	mu  sync.Mutex
	log []string
}

func (p *recorder) reconcile(key store.Key) (next time.Time) {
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
	for name, scenario := range map[string]struct {
		perNamespace int
		again        map[string]time.Duration
		play         func(q *Queue, open func())
		want         string
	}{
		"a burst holds up only its own namespace": {2, nil, func(q *Queue, open func()) {
			q.Add(keys("a/1 a/2 a/1 a/3 a/4 a/5 b/1"), High)
			open()
		}, "a/1@0s a/2@0s a/3@1s a/4@1s a/5@2s b/1@0s"},
		"a change during a reconcile makes one more": {2, nil, func(q *Queue, open func()) {
			open()
			q.Add(keys("a/1"), High)
			q.Add(keys("a/1 a/1"), High)
		}, "a/1@0s a/1@1s"},
		"high priority goes before low, which still gets turns": {1, nil, func(q *Queue, open func()) {
			q.Add(keys("a/old1 a/old2 a/1"), Low)
			q.Add(keys("a/1 a/2 a/3"), High)
			open()
		}, "a/1@0s a/2@1s a/3@3s a/old1@2s a/old2@4s"},
		"medium priority goes after high and before low": {1, nil, func(q *Queue, open func()) {
			q.Add(keys("a/old"), Low)
			q.Add(keys("a/new"), Medium)
			q.Add(keys("a/1"), High)
			open()
		}, "a/1@0s a/new@1s a/old@2s"},
		"a timer makes a reconcile": {1, map[string]time.Duration{"a/1": 5 * time.Second}, func(q *Queue, open func()) {
			q.Add(keys("a/1"), High)
			open()
		}, "a/1@0s a/1@6s"},
		"an earlier reconcile replaces a timer": {1, map[string]time.Duration{"a/1": 5 * time.Second}, func(q *Queue, open func()) {
			q.Add(keys("a/1"), High)
			open()
			time.Sleep(2 * time.Second)
			q.Add(keys("a/1"), High)
		}, "a/1@0s a/1@2s"},
		"a lower limit lets reconciles in flight end": {2, nil, func(q *Queue, open func()) {
			q.Add(keys("a/1 a/2 a/3 a/4"), High)
			open()
			q.pool.SetLimit(1)
		}, "a/1@0s a/2@0s a/3@1s a/4@2s"},
		"a higher limit is used at once": {1, nil, func(q *Queue, open func()) {
			q.Add(keys("a/1 a/2 a/3 b/1 b/2"), High)
			open()
			q.pool.SetLimit(2)
		}, "a/1@0s a/2@0s a/3@1s b/1@0s b/2@0s"},
		"closing finishes only what is in flight": {1, map[string]time.Duration{"a/1": time.Second}, func(q *Queue, open func()) {
			q.Add(keys("a/1 a/2"), High)
			open()
			q.Close()
			q.Add(keys("b/1"), High)
		}, "a/1@0s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, q := &recorder{began: time.Now(), again: scenario.again}, NewPool("test", scenario.perNamespace).NewQueue()
				scenario.play(q, func() { q.Open(p.reconcile) })
				time.Sleep(time.Minute)
				q.Close()
				if slices.Sort(p.log); strings.Join(p.log, " ") != scenario.want {
					t.Errorf("reconciles = %v, want %s", p.log, scenario.want)
				}
				if q.pool.workers != 0 || len(q.pool.namespaces) != 0 {
					t.Errorf("%d workers and %d namespaces are left", q.pool.workers, len(q.pool.namespaces))
				}
			})
		})
	}
}

func TestEndlessChangesStarveNoNewWorkflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, reconciles := NewPool("test", 1).NewQueue(), 0
		q.Add(keys("a/busy"), High)
		q.Add(keys("a/new"), Medium)
		q.Open(func(key store.Key) time.Time {
			if key.Name == "new" && reconciles != mediumTurn-1 {
				t.Errorf("the new workflow waited for %d reconciles", reconciles)
			}
			if reconciles++; reconciles < 10*mediumTurn {
				q.Add(keys("a/busy"), High)
			}
			return time.Time{}
		})
		synctest.Wait()
		q.Close()
	})
}
