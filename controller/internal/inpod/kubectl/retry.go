package kubectl

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// retryLimit is longer than a restart of the control plane takes.
	retryLimit = 10 * time.Minute
	// firstContactLimit is for a server that has never answered, whose address may well be wrong.
	firstContactLimit = 3 * time.Second
	// tryTimeout is a little more than the API server gives a request.
	tryTimeout = 70 * time.Second
)

var retryBackoff = backoff.Exponential{First: 100 * time.Millisecond, Max: 5 * time.Second}

// retrier repeats the requests of one step. It works below kubectl, so a command
// that fails half-way through a manifest never starts again from the top.
type retrier struct {
	stop context.Context
	// creator marks the objects that the step creates.
	creator string
	// known says that the server's address is right: it is the pod's own cluster, or it has answered.
	known atomic.Bool
	// gaveUp spares kubectl's next requests the same wait, until the server answers again.
	gaveUp atomic.Bool
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (r *retrier) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(request *http.Request) (*http.Response, error) {
		if request.URL.Query().Has("watch") {
			return next.RoundTrip(request)
		}
		x := exchange{next: next, request: request, repeatable: idempotent(request)}
		if request.Body != nil {
			defer request.Body.Close()
			var err error
			if x.body, err = io.ReadAll(request.Body); err != nil {
				return nil, err
			}
		}
		var last reply
		if object := objectToCreate(x); object != nil {
			last = r.create(x, object)
		} else {
			last, _ = r.send(x)
		}
		return last.response, last.err
	})
}

// send repeats a request while its failure is transient. After a failure that may have
// done the work, it goes on only if the request is repeatable, and then reports lostReply.
func (r *retrier) send(x exchange) (last reply, lostReply bool) {
	start, delays := time.Now(), retryBackoff.Start()
	for {
		last = x.try()
		result := classify(x.request, last)
		if result == final && last.err == nil {
			r.known.Store(true)
			r.gaveUp.Store(false)
		}
		if result == final || result == unknown && !x.repeatable {
			return last, lostReply
		}
		lostReply = lostReply || result == unknown
		if waited := time.Since(start); waited > retryLimit || waited > firstContactLimit && !r.known.Load() {
			r.gaveUp.Store(true)
		}
		if r.gaveUp.Load() || !sleep.For(r.stop, delays.Step()) || x.request.Context().Err() != nil {
			return last, lostReply
		}
	}
}

// exchange is a request that can be sent many times.
type exchange struct {
	next    http.RoundTripper
	request *http.Request
	body    []byte
	// repeatable says that sending it again is safe even if an earlier try may have done the work.
	repeatable bool
}

// reply has a response, already read into body, or an error.
type reply struct {
	response *http.Response
	body     []byte
	err      error
}

func (x exchange) try() reply {
	ctx, cancel := context.WithTimeout(x.request.Context(), tryTimeout)
	defer cancel()
	request := x.request.Clone(ctx)
	request.Body, request.GetBody, request.ContentLength = nil, nil, int64(len(x.body))
	if len(x.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(x.body))
	}
	response, err := x.next.RoundTrip(request)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{err: err}
	}
	readable := *response
	readable.Body = io.NopCloser(bytes.NewReader(body))
	return reply{response: &readable, body: body}
}

// idempotent is false for a JSON patch, which may add to a list.
func idempotent(request *http.Request) bool {
	return request.Method != http.MethodPost && request.Header.Get("Content-Type") != string(types.JSONPatchType)
}

// result says what a try came to.
type result int

const (
	// final is a success, or a failure that would only happen again.
	final result = iota
	// notDone is a transient failure that surely changed nothing.
	notDone
	// unknown is a transient failure that may have come after the work was done.
	unknown
)

var (
	// transientInternalError leaves out a failing webhook and a manifest that does not fit its type, which are 500 too.
	transientInternalError = regexp.MustCompile(`etcdserver: (leader changed|no leader|request timed out|too many requests)` +
		`|quota evaluation timed out|ServerTimeout`)
	// groupDiscovery is not retried: a group whose own server is down, as that of metrics often is, must not hold up the rest.
	groupDiscovery = regexp.MustCompile(`/apis/[^/]+/[^/]+$`)
)

func classify(request *http.Request, r reply) result {
	if r.err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](r.err)
		switch op, ok := errors.AsType[*net.OpError](r.err); {
		case untrusted:
			return final
		case ok && op.Op == "dial":
			return notDone
		}
		return unknown
	}
	switch r.response.StatusCode {
	case http.StatusTooManyRequests:
		return notDone
	case http.StatusConflict:
		// Two creations at once have raced to update the namespace's quota.
		if request.Method == http.MethodPost && bytes.Contains(r.body, []byte("cannot be fulfilled on resourcequota")) {
			return notDone
		}
	case http.StatusInternalServerError:
		if transientInternalError.Match(r.body) {
			return unknown
		}
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if !groupDiscovery.MatchString(request.URL.Path) {
			return unknown
		}
	}
	return final
}
