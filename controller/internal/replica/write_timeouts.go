package replica

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// timeoutGrowth takes the default of 5 s past a webhook's default of 10 s in one step, and past the API server's own 34 s in two.
	timeoutGrowth = 3
	// slowMemory is how long a longer timeout is kept after the last slow write. Every back-off is shorter, so a retry still gets it.
	slowMemory = 2 * time.Minute
)

// WriteTimeouts says how long each write may take. That is short at first, so that a lost request is soon made again.
// But a webhook that hangs is passed over only after its own timeout, and only if the client is still waiting. So after
// a write times out, those that would meet the same webhooks are given longer: the same verb, resource and namespace.
type WriteTimeouts struct {
	first, most time.Duration

	mu     sync.Mutex
	longer map[writeKind]*longerTimeout
}

type writeKind struct{ method, namespace, resource string }

type longerTimeout struct {
	timeout time.Duration
	expiry  *time.Timer
}

// NewWriteTimeouts returns timeouts that grow from first to most, if that is more.
func NewWriteTimeouts(first, most time.Duration) *WriteTimeouts {
	return &WriteTimeouts{first: first, most: most, longer: map[writeKind]*longerTimeout{}}
}

// kindOf reads a path of the form .../namespaces/NAMESPACE/RESOURCE[/...]. All other writes of one verb are of one kind.
func kindOf(request *http.Request) writeKind {
	_, rest, _ := strings.Cut(request.URL.Path, "/namespaces/")
	namespace, rest, _ := strings.Cut(rest, "/")
	resource, _, _ := strings.Cut(rest, "/")
	return writeKind{request.Method, namespace, resource}
}

// bound returns the context of one write. Call done when the write has ended.
func (t *WriteTimeouts) bound(request *http.Request) (_ context.Context, done func()) {
	kind, start := kindOf(request), time.Now()
	timeout := t.timeoutOf(kind)
	slow := &timeoutError{timeout}
	ctx, cancel := context.WithTimeoutCause(request.Context(), timeout, slow)
	return ctx, func() {
		cancel()
		switch {
		case context.Cause(ctx) == error(slow): //nolint:errorlint // It is this very write's.
			t.lengthen(kind, min(timeoutGrowth*timeout, t.most))
		case time.Since(start) > t.first:
			t.lengthen(kind, timeout)
		}
	}
}

func (t *WriteTimeouts) timeoutOf(kind writeKind) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if longer := t.longer[kind]; longer != nil {
		return longer.timeout
	}
	return t.first
}

// lengthen gives a kind of write at least that timeout, for slowMemory. A quick write never shortens it,
// since the slow webhook may apply to only some of the objects.
func (t *WriteTimeouts) lengthen(kind writeKind, timeout time.Duration) {
	if timeout <= t.first {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	next := &longerTimeout{timeout: timeout}
	if old := t.longer[kind]; old != nil {
		old.expiry.Stop()
		next.timeout = max(timeout, old.timeout)
	}
	t.longer[kind] = next
	next.expiry = time.AfterFunc(slowMemory, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.longer[kind] == next {
			delete(t.longer, kind)
		}
	})
}

// timeoutError is what a write gets if it runs out of time.
type timeoutError struct{ after time.Duration }

func (e *timeoutError) Error() string {
	return fmt.Sprintf("no answer in %v: the API server or a webhook is slow", e.after)
}

func (*timeoutError) Unwrap() error { return context.DeadlineExceeded }
