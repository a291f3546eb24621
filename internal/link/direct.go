package link

import (
	"context"
	"sync"
)

// streamRoom is how many items a watch may fall behind before it is ended, as an API server ends one.
const streamRoom = 4096

// Direct is a link with no delay and no fault, for any number of clients of one server. The zero value is ready for use.
type Direct struct{ mu sync.Mutex }

// Do runs use while no request is being served.
func (d *Direct) Do(use func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	use()
}

// Call implements Link.
func (d *Direct) Call(_ context.Context, request Request) (reply any, err error) {
	d.Do(func() { reply, err = request.Serve() })
	return reply, err
}

// Stream implements Link.
func (d *Direct) Stream(ctx context.Context, _ string, subscribe Subscribe) (<-chan any, error) {
	items, ended := make(chan any, streamRoom), false
	d.Do(func() {
		stop := subscribe(func(item any) {
			switch {
			case ended:
			case item == nil || len(items) == cap(items):
				ended = true
				close(items)
			default:
				items <- item
			}
		})
		context.AfterFunc(ctx, func() { d.Do(stop) })
	})
	return items, nil
}
