package driver

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/smithy-go"
	"github.com/minio/minio-go/v7"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"oarlock.dev/oarlock/internal/sleep"
)

const longestBackOff = 30 * time.Second

// Retry calls do until it succeeds, its failure is permanent, or it has had its tries. If do itself calls Retry, what
// that gave up on is not tried again.
func (e *Env) Retry(ctx context.Context, do func() error) error {
	for try := 1; ; try++ {
		err := do()
		if err == nil {
			return nil
		}
		if try >= e.Tries || !isTransient(err) || !sleep.For(ctx, e.pause(try, rand.Float64())) {
			return finalError{err}
		}
	}
}

// pause returns how long to wait after a try, given a random number from 0 to 1.
func (e *Env) pause(try int, random float64) time.Duration {
	grown := float64(e.BackOff) * math.Pow(max(e.factor, 1), float64(try-1))
	return time.Duration(min(grown, float64(max(longestBackOff, e.BackOff))) * (1 + e.jitter*(random-0.5)))
}

// finalError is not tried again. Its text goes into a node's message.
type finalError struct{ error }

// Either of these parts of a URL may let someone in.
var (
	query    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]+`)
	userInfo = regexp.MustCompile(`(https?://)[^\s"/]*@`)
)

func (e finalError) Error() string {
	return userInfo.ReplaceAllString(query.ReplaceAllString(e.error.Error(), "$1?..."), "$1...@")
}

func (e finalError) Unwrap() error { return e.error }

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// Down reports whether Retry ran out of tries on a transient failure.
func Down(err error) bool {
	final, ok := errors.AsType[finalError](err)
	return ok && isTransient(final.error)
}

// transientCodes are the errors of S3, OSS and STS that are transient, whatever HTTP status they come with.
var transientCodes = []string{
	"RequestError", "RequestTimeout", "RequestLimitExceeded", "RequestThrottled", "Throttling", "ThrottlingException", "SlowDown",
	"InternalError", "ServiceUnavailable", "ServiceBusy", "BadDigest",
	// STS gives these when it cannot reach the cluster's identity provider.
	"IDPCommunicationError", "InvalidIdentityToken",
}

// transientTexts stand for errors that package net/http and the S3 client do not export.
var transientTexts = []string{"http2: ", "stream error", "TLS handshake timeout",
	"server closed idle connection", "Connection closed by foreign host"}

// isTransient reports whether the same request may yet succeed.
func isTransient(err error) bool {
	if is[finalError](err) {
		return false
	}
	if slices.Contains(transientCodes, codeOf(err)) || errors.Is(err, errCorrupt) ||
		is[loginError](err) && errors.Is(err, context.DeadlineExceeded) {
		return true
	}
	if status := statusOf(err); status != 0 {
		return transientStatus(status)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // That is TLS refusing.
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		slices.ContainsFunc(transientTexts, func(text string) bool { return strings.Contains(err.Error(), text) })
}

func transientStatus(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented ||
		status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// codeOf returns the name that S3 or a service of AWS gave to an error, or "".
func codeOf(err error) string {
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return e.ErrorCode()
	}
	return s3Code(err)
}

// awsAnswer is any error of the AWS SDK that has an HTTP status.
type awsAnswer interface {
	error
	HTTPStatusCode() int
}

// statusOf returns the HTTP status that a store or a source of credentials answered with, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.code
	}
	if e, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[awsAnswer](err); ok {
		return e.HTTPStatusCode()
	}
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return e.Code
	}
	if e, ok := errors.AsType[*metadata.Error](err); ok {
		return e.Code
	}
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return e.Response.StatusCode
	}
	return 0
}
