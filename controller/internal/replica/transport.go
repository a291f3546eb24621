package replica

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"oarlock.dev/oarlock/controller/internal/metrics"
)

// errTermOver is what a write gets if the term that it was made for may have ended.
var errTermOver = errors.New("write refused: this replica's lease has run out")

type liveKey struct{}

// withLease marks requests as made under a lease, which lasts while live returns true.
func withLease(ctx context.Context, live func() bool) context.Context {
	return context.WithValue(ctx, liveKey{}, live)
}

// Transport is the way of a replica's requests to the API server. It sits below
// client-go's retries, so it sees every attempt at a write, and it checks the
// lease last, after any wait for the limiter.
type Transport struct {
	Next http.RoundTripper
	// Limiter, if set, paces all but watches.
	Limiter *rate.Limiter
	// WriteTimeout bounds a write, and the reading of its reply.
	WriteTimeout time.Duration
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.admit(request); err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	if !isWrite(request) {
		return t.Next.RoundTrip(request)
	}
	ctx, cancel := context.WithTimeout(request.Context(), t.WriteTimeout)
	response, err := t.Next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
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
	if live, ok := ctx.Value(liveKey{}).(func() bool); ok && isWrite(request) && !live() {
		metrics.Fenced.Inc("lease")
		return errTermOver
	}
	return nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *Transport) WrappedRoundTripper() http.RoundTripper { return t.Next }

func isWrite(request *http.Request) bool { return request.Method != http.MethodGet }

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
