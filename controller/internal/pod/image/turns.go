package image

import (
	"context"
	"errors"
	"sync"
)

// maxAtOnce bounds one namespace's look-ups, each of which holds connections and replies of up to maxReply.
const maxAtOnce = 8

var errBusy = errors.New("the namespace's other look-ups have not ended yet")

// turns makes each namespace's look-ups wait for one another. The zero value is ready to use.
type turns struct {
	mu          sync.Mutex
	byNamespace map[string]*queue
}

type queue struct {
	running chan struct{}
	// users counts the look-ups that run or wait.
	users int
}

// take waits until a look-up may run. Unless it fails, call done afterwards.
func (t *turns) take(ctx context.Context, namespace string) (done func(), err error) {
	q := t.count(namespace, 1)
	select {
	case q.running <- struct{}{}:
		return func() { <-q.running; t.count(namespace, -1) }, nil
	case <-ctx.Done():
		t.count(namespace, -1)
		return nil, errBusy
	}
}

func (t *turns) count(namespace string, change int) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNamespace == nil {
		t.byNamespace = map[string]*queue{}
	}
	q := t.byNamespace[namespace]
	if q == nil {
		q = &queue{running: make(chan struct{}, maxAtOnce)}
		t.byNamespace[namespace] = q
	}
	if q.users += change; q.users == 0 {
		delete(t.byNamespace, namespace)
	}
	return q
}
