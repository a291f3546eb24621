// Package link is what lies between a client and a model server.
//
// The models are plain state machines with no lock. A link decides when each request
// reaches one, and runs one at a time.
package link

import (
	"context"
	"errors"
)

// A Link carries one client's requests.
type Link interface {
	// Call has the server carry out the request, perhaps never or more than once.
	Call(ctx context.Context, request Request) (any, error)
	// Stream opens a watch. The channel brings what the server sends, in order, and is closed if the watch ends before ctx.
	Stream(ctx context.Context, what string, subscribe Subscribe) (<-chan any, error)
}

// A Request is one call to a server.
type Request struct {
	// What describes the request, and tells it from all that differ from it.
	What  string
	Write bool
	Serve func() (any, error)
}

// Subscribe starts a watch at the server. Sending nil ends it.
type Subscribe func(send func(item any)) (stop func())

// The failures that a server reports itself. Any other is the connection's.
var (
	// ErrBusy says that the request was not carried out.
	ErrBusy = errors.New("too many requests")
	// ErrTimeout says nothing of whether it was, or will be.
	ErrTimeout = errors.New("the server timed out")
)
