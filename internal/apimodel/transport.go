package apimodel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/link"
)

// Config returns what a client needs to reach the server as user. It opens no socket.
func (s *Server) Config(user string, via link.Link) *rest.Config {
	return &rest.Config{Host: "http://kube.invalid", QPS: -1, Transport: transport{s, user, via}}
}

type transport struct {
	server *Server
	user   string
	link   link.Link
}

func (t transport) RoundTrip(h *http.Request) (*http.Response, error) {
	r, malformed := t.server.parse(t.user, h)
	if malformed == nil && r.watches() {
		return t.watch(h.Context(), r)
	}
	body, err := t.link.Call(h.Context(),
		link.Request{What: r.String(), Write: r.method != http.MethodGet, Serve: func() (body any, err error) {
			if err = malformed; err == nil {
				body, err = t.server.serve(r)
			}
			if err != nil {
				t.server.Refused(t.user, r.method, r.key, err)
			}
			return body, err
		}})
	if err != nil {
		return failure(err)
	}
	return respond(http.StatusOK, r.format, body.([]byte)), nil
}

func respond(code int, f format, body []byte) *http.Response {
	response := stream(code, f, io.NopCloser(bytes.NewReader(body)))
	response.ContentLength = int64(len(body))
	return response
}

// stream leaves the length open, so that a proxy passes each part on at once.
func stream(code int, f format, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {f.contentType()}}, Body: body, ContentLength: -1}
}

// failure turns what the server said into a response, and leaves a connection's error as it is.
func failure(err error) (*http.Response, error) {
	switch {
	case errors.Is(err, link.ErrBusy):
		err = apierrors.NewTooManyRequests(err.Error(), 1)
	case errors.Is(err, link.ErrTimeout):
		err = apierrors.NewTimeoutError(err.Error(), 0)
	}
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil, err
	}
	response := respond(int(refusal.Status().Code), asJSON, encodeStatus(refusal.Status(), asJSON))
	if response.StatusCode == http.StatusTooManyRequests {
		response.Header.Set("Retry-After", "1")
	}
	return response, nil
}

func (t transport) watch(ctx context.Context, r *request) (*http.Response, error) {
	after, _ := strconv.ParseInt(r.query.Get("resourceVersion"), 10, 64) // None is the same as zero.
	ctx, cancel := context.WithCancel(ctx)
	frames, err := t.link.Stream(ctx, r.String(), func(send func(any)) func() {
		return t.server.watch(&watcher{r.selection, r.format, send}, after)
	})
	if err != nil {
		cancel()
		return failure(err)
	}
	return stream(http.StatusOK, r.format, &watchBody{ctx: ctx, cancel: cancel, frames: frames}), nil
}

// A watchBody is the body of a watch's response.
type watchBody struct {
	ctx    context.Context
	cancel context.CancelFunc
	frames <-chan any
	unread []byte
}

func (b *watchBody) Read(into []byte) (int, error) {
	if len(b.unread) == 0 {
		select {
		case frame, open := <-b.frames:
			if !open {
				return 0, io.EOF
			}
			b.unread = frame.([]byte)
		case <-b.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(into, b.unread)
	b.unread = b.unread[n:]
	// As from a real server, events that are already waiting go out together.
	for n < len(into) && len(b.frames) > 0 {
		frame := (<-b.frames).([]byte)
		copied := copy(into[n:], frame)
		n, b.unread = n+copied, frame[copied:]
	}
	return n, nil
}

func (b *watchBody) Close() error {
	b.cancel()
	return nil
}
