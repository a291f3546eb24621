//go:build linux

package iohelper

import (
	"context"
	"encoding/json"
	"sync"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
)

// These bound how many artifacts, and how many files of one artifact, are moved at once.
const (
	artifactsAtATime = 4
	filesAtATime     = 8
)

// open opens each store once, so that its artifacts share connections and tokens.
func (h *helper) open(ctx context.Context, l *storage.Location) (driver.Store, error) {
	identity := *l
	if !isURL(l) {
		identity, _ = l.At("") // Open refuses a location that has no keys.
	}
	name, err := json.Marshal(identity)
	if err != nil {
		return nil, err
	}
	open, _ := h.stores.LoadOrStore(string(name), sync.OnceValues(func() (driver.Store, error) {
		return retried(ctx, h.Env, func() (driver.Store, error) { return h.Open(ctx, l) })
	}))
	return open.(func() (driver.Store, error))()
}

// list returns the first of the prefixes that any key starts with, and those keys.
func (h *helper) list(ctx context.Context, store driver.Store, prefixes ...string) (prefix string, keys []string, err error) {
	for _, prefix = range prefixes {
		keys, err = retried(ctx, h.Env, func() ([]string, error) { return store.List(ctx, prefix) })
		if err != nil || len(keys) > 0 {
			break
		}
	}
	return prefix, keys, err
}

// retried is Env.Retry for a call that returns a value.
func retried[T any](ctx context.Context, env *driver.Env, call func() (T, error)) (value T, err error) {
	err = env.Retry(ctx, func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}

// eachOf calls do for every i below n, a few at a time, and returns each one's error.
func eachOf(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(artifactsAtATime)
	for i := range n {
		group.Go(func() error { errs[i] = do(i); return nil })
	}
	_ = group.Wait()
	return errs
}
