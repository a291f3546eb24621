package image

import (
	"context"
	"errors"
	"sync"
)

// maxAtOnce bounds one namespace's look-ups, each of which holds connections and replies of up to maxReply.
const maxAtOnce = 8

var errBusy = errors.New("the namespace's other look-ups have not ended yet")

// limiter lets at most maxAtOnce look-ups of each namespace run at a time. The zero value is ready to use.
type limiter struct {
	mu          sync.Mutex
	byNamespace map[string]*queue
}

type queue struct {
	running chan struct{}
	// users counts the look-ups that run or wait.
	users int
}

// take waits until a look-up may run. Unless it fails, call done afterwards.
func (l *limiter) take(ctx context.Context, namespace string) (done func(), err error) {
	q := l.count(namespace, 1)
	select {
	case q.running <- struct{}{}:
		return func() {
			<-q.running
			l.count(namespace, -1)
		}, nil
	case <-ctx.Done():
		l.count(namespace, -1)
		return nil, errBusy
	}
}

func (l *limiter) count(namespace string, change int) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNamespace == nil {
		l.byNamespace = map[string]*queue{}
	}
	q := l.byNamespace[namespace]
	if q == nil {
		q = &queue{running: make(chan struct{}, maxAtOnce)}
		l.byNamespace[namespace] = q
	}
	q.users += change
	if q.users == 0 {
		delete(l.byNamespace, namespace)
	}
	return q
}
