package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

type permanentError string

func (e permanentError) Error() string { return string(e) }

// Permanent reports whether trying a look-up again would fail in the same way.
func Permanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// classify decides whether a registry's error is permanent, and replaces its text. The original may quote any server
// that the user named, or a signed URL.
func classify(err error) error {
	if own, ok := errors.AsType[permanentError](err); ok {
		return own
	}
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		code := reply.StatusCode
		text := fmt.Sprintf("the registry answered %d %s", code, http.StatusText(code))
		if code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
			return errors.New(text)
		}
		return permanentError(text)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return permanentError("the registry's host name does not exist")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return permanentError("the controller does not trust the registry's certificate")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the registry did not answer in time")
	}
	if _, ok := errors.AsType[*net.OpError](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection to the registry failed")
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("the registry did not answer in time")
	}
	return permanentError("the server's answer is not a usable image")
}
