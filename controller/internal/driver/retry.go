package driver

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/minio/minio-go/v7"
	"golang.org/x/oauth2"
)

const longestBackOff = 30 * time.Second

// Retry calls do until it succeeds, fails for good, or has had its tries. Nested calls do not multiply.
func (e *Env) Retry(ctx context.Context, do func() error) error {
	for try, pause := 1, e.BackOff; ; try, pause = try+1, min(2*pause, longestBackOff) {
		err := do()
		if err == nil {
			return nil
		}
		if try >= e.Tries || !passing(err) {
			return finalError{err}
		}
		select {
		case <-ctx.Done():
			return finalError{err}
		case <-time.After(pause*3/4 + rand.N(pause/2+1)):
		}
	}
}

// finalError is not tried again. Its text goes into a node's message.
type finalError struct{ error }

// query matches that of a URL, which may be a signature.
var query = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]+`)

func (e finalError) Error() string { return query.ReplaceAllString(e.error.Error(), "$1?...") }
func (e finalError) Unwrap() error { return e.error }

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// Down reports whether Retry gave up on a failure that might yet have passed.
func Down(err error) bool {
	final, ok := errors.AsType[finalError](err)
	return ok && passing(final.error)
}

// passing reports whether the same request may yet succeed.
func passing(err error) bool {
	if is[finalError](err) {
		return false
	}
	if code := statusOf(err); code != 0 {
		return code >= http.StatusInternalServerError && code != http.StatusNotImplemented ||
			code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // That is TLS refusing.
	}
	// Package net/http does not export the errors of its HTTP/2.
	text := err.Error()
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		strings.Contains(text, "http2: ") || strings.Contains(text, "stream error") || strings.Contains(text, "TLS handshake timeout") ||
		strings.Contains(text, "Connection closed by foreign host")
}

// statusOf returns the HTTP status that a store answered with, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.code
	}
	if e, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return e.Response.StatusCode
	}
	return 0
}
