package host

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type listFunc = func(context.Context, metav1.ListOptions) (runtime.Object, error)

// listLimit has an element for each of the shards' lists that is in flight. Nil is no limit. An API server that cannot
// serve a consistent list from its cache reads every object of the resource from etcd for each one, whatever the selector.
type listLimit chan struct{}

func newListLimit(limit int) listLimit {
	if limit == 0 {
		return nil
	}
	return make(listLimit, limit)
}

// do runs a list once there is room for it.
func (l listLimit) do(ctx context.Context, list func() error) error {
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

// wrap puts an informer's lists under the limit.
func (l listLimit) wrap(list listFunc) listFunc {
	return func(ctx context.Context, options metav1.ListOptions) (all runtime.Object, err error) {
		err = l.do(ctx, func() error {
			all, err = list(ctx, options)
			return err
		})
		return all, err
	}
}
