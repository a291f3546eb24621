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

// How many are moved at once.
const (
	artifactsAtATime = 4
	filesAtATime     = 8
)

// stores opens each store once, so that its artifacts share connections and tokens.
type stores struct {
	mu     sync.Mutex
	opened map[string]func() (driver.Store, error)
}

func (h *helper) open(ctx context.Context, l *storage.Location) (driver.Store, error) {
	identity := *l
	if !isURL(l) {
		identity, _ = l.At("") // Open refuses a location that has no keys.
	}
	name, err := json.Marshal(identity)
	if err != nil {
		return nil, err
	}
	h.stores.mu.Lock()
	open := h.stores.opened[string(name)]
	if open == nil {
		open = sync.OnceValues(func() (s driver.Store, err error) {
			err = h.Retry(ctx, func() (err error) { s, err = h.Open(ctx, l); return err })
			return s, err
		})
		if h.stores.opened == nil {
			h.stores.opened = map[string]func() (driver.Store, error){}
		}
		h.stores.opened[string(name)] = open
	}
	h.stores.mu.Unlock()
	return open()
}

// list returns the first of the prefixes that any key starts with, and those keys.
func (h *helper) list(ctx context.Context, store driver.Store, prefixes ...string) (prefix string, keys []string, err error) {
	for _, prefix = range prefixes {
		err = h.Retry(ctx, func() (err error) { keys, err = store.List(ctx, prefix); return err })
		if err != nil || len(keys) > 0 {
			break
		}
	}
	return prefix, keys, err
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
