package replica

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/replica/backpressure"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
)

// errTermOver is what a write gets if the term that it was made for may have ended.
var errTermOver = errors.New("write refused: this replica's lease has run out")

type liveKey struct{}

// withLease marks requests as made under a lease, which lasts while live returns true.
func withLease(ctx context.Context, live func() bool) context.Context {
	return context.WithValue(ctx, liveKey{}, live)
}

// Transport carries all of a replica's requests to the API server. It sits below
// client-go's retries, so it sees every attempt at a write, and it checks the
// lease last, after any wait for the limiter or for CPU.
type Transport struct {
	Next http.RoundTripper
	// Limiter, if set, paces all but watches.
	Limiter *rate.Limiter
	// Backpressure holds requests back while the process is short of CPU.
	Backpressure bool
	// Timeouts bound a write, and the reading of its reply.
	Timeouts *WriteTimeouts
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	answered := watchdog.Request(request.Context())
	response, err := t.send(request)
	return UntilClosed(response, err, answered)
}

func (t *Transport) send(request *http.Request) (*http.Response, error) {
	if err := t.admit(request); err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	if !isWrite(request) {
		return t.Next.RoundTrip(request)
	}
	ctx, done := t.Timeouts.bound(request)
	response, err := t.Next.RoundTrip(request.WithContext(ctx))
	if slow, ok := errors.AsType[*timeoutError](context.Cause(ctx)); ok && err != nil {
		err = slow
	}
	return UntilClosed(response, err, done)
}

func (t *Transport) admit(request *http.Request) error {
	ctx := request.Context()
	if t.Limiter != nil && request.URL.Query().Get("watch") != "true" {
		start := time.Now()
		if err := t.Limiter.Wait(ctx); err != nil {
			return err
		}
		metrics.LimiterWait.Observe(time.Since(start))
	}
	if t.Backpressure {
		backpressure.Wait(ctx, kindOf(request).namespace)
	}
	if live, ok := ctx.Value(liveKey{}).(func() bool); ok && isWrite(request) && !live() {
		metrics.Fenced.Inc("lease")
		return errTermOver
	}
	return nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *Transport) WrappedRoundTripper() http.RoundTripper { return t.Next }

func isWrite(request *http.Request) bool { return request.Method != http.MethodGet }

// UntilClosed calls done once the reply has been read, or at once if there is none.
func UntilClosed(response *http.Response, err error, done func()) (*http.Response, error) {
	if err != nil {
		done()
		return nil, err
	}
	response.Body = doneOnClose{response.Body, done}
	return response, nil
}

type doneOnClose struct {
	io.ReadCloser
	done func()
}

func (d doneOnClose) Close() error {
	defer d.done()
	return d.ReadCloser.Close()
}
