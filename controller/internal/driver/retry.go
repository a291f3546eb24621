package driver

import (
	"context"
	"errors"
	"fmt"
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

const (
	longestBackOff = 30 * time.Second
	// maxComplaint is how much is read of a reply that explains a refusal.
	maxComplaint = 300
)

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

// statusError is an answer other than 2xx.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string { return e.text }

func (e *statusError) Is(target error) bool {
	return target == ErrNotFound && e.code == http.StatusNotFound
}

// exchange sends a request, and hands the body of a 2xx answer to read, which may be nil.
func exchange(client *http.Client, request *http.Request, read func(io.Reader) error) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // The status says enough without it.
		words := strings.Join(strings.Fields(string(complaint)), " ")
		return &statusError{response.StatusCode, strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", request.Method, request.URL.Redacted(), response.Status, words))}
	}
	if read == nil {
		return nil
	}
	return read(response.Body)
}

// upload returns a request whose body can be sent again, after a redirect.
func upload(ctx context.Context, method, address string, content *io.SectionReader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err == nil && content.Size() > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(rewound(content)), nil }
		request.Body, request.ContentLength = io.NopCloser(rewound(content)), content.Size()
	}
	return request, err
}

func copyInto(file io.Writer) func(io.Reader) error {
	return func(body io.Reader) error {
		_, err := io.Copy(file, body)
		return err
	}
}
