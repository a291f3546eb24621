package informer

import "context"

// A ListLimit bounds the lists that are in flight at once, and holds an element for each. Nil is no limit.
//
// It protects an API server that cannot serve a consistent list from its cache. For each list, such a server
// reads every object of the resource from its etcd, whatever the selector.
type ListLimit chan struct{}

// NewListLimit returns nil for a limit of zero.
func NewListLimit(limit int) ListLimit {
	if limit == 0 {
		return nil
	}
	return make(ListLimit, limit)
}

// Do calls list once there is room for it.
func (l ListLimit) Do(ctx context.Context, list func() error) error {
	if l == nil {
		return list()
	}
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return list()
	case <-ctx.Done():
		return ctx.Err()
	}
}
