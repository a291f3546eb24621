package follow

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// outageTimeout is how long the API server may be unreachable. It is enough for a restart.
	outageTimeout = 30 * time.Second
	// retryDelay paces the attempts meanwhile.
	retryDelay = 500 * time.Millisecond
)

// source is a client for one kind of object, whose lists have type L.
type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// list reads the objects, and retries for up to outageTimeout.
func list[L runtime.Object](ctx context.Context, from source[L], options metav1.ListOptions) (objects L, err error) {
	attempts, cancel := context.WithTimeout(ctx, outageTimeout)
	defer cancel()
	for {
		objects, err = from.List(attempts, options)
		if err == nil || apierrors.IsForbidden(err) {
			return objects, err
		}
		if !sleep.For(attempts, retryDelay) {
			return objects, fmt.Errorf("the cluster has not answered for %s: %w", outageTimeout, err)
		}
	}
}

// keepUp lists and then watches, and starts again whenever the watch breaks.
// It ends with the context, or with the first error of a list or a callback.
func keepUp[L runtime.Object](
	ctx context.Context, from source[L], options metav1.ListOptions, listed func(L) error, changed func(watch.Event) error,
) error {
	for {
		objects, err := list(ctx, from, options)
		if err == nil {
			err = listed(objects)
		}
		if err == nil {
			err = watchFrom(ctx, from, options, objects, changed)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		if !sleep.For(ctx, retryDelay) {
			return context.Cause(ctx)
		}
	}
}

// watchFrom returns only the callback's errors. After an error of the watch itself, the caller lists again.
func watchFrom[L runtime.Object](
	ctx context.Context, from source[L], options metav1.ListOptions, objects L, changed func(watch.Event) error,
) error {
	options.ResourceVersion, _ = meta.NewAccessor().ResourceVersion(objects) // Every list has one.
	watcher, err := from.Watch(ctx, options)
	if err != nil {
		return nil
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return nil
		}
		if err := changed(event); err != nil {
			return err
		}
	}
	return nil
}
