//go:build linux

package artifact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/executor"
	"oarlock.dev/oarlock/controller/internal/driver"
	"oarlock.dev/oarlock/controller/internal/job"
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
	if l.HTTP == nil && l.Artifactory == nil {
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

// folder returns the prefix of the keys below one.
func folder(key string) string {
	if key == "" {
		return ""
	}
	return strings.TrimSuffix(key, "/") + "/"
}

func (h *helper) list(ctx context.Context, store driver.Store, key string) (keys []string, err error) {
	err = h.Retry(ctx, func() (err error) { keys, err = store.List(ctx, folder(key)); return err })
	return keys, err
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

// delete goes on after a refusal, which may be for one artifact alone, but not once a store has been down through all its tries.
func (h *helper) delete(ctx context.Context, artifacts []storage.Artifact) job.Deletion {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	errs := eachOf(len(artifacts), func(i int) error {
		err := h.deleteOne(ctx, &artifacts[i])
		if driver.Down(err) {
			giveUp()
		}
		return err
	})
	var d job.Deletion
	for i, err := range errs {
		if err == nil {
			d.Done += "1"
			continue
		}
		d.Done += "0"
		if cause := "deleting " + artifacts[i].Key() + ": " + err.Error(); !errors.Is(err, context.Canceled) {
			h.say("%s", cause)
			d.Error = cmp.Or(d.Error, executor.Brief(cause))
		}
	}
	return d
}

// deleteOne takes the keys below an artifact's only if it may be a folder.
func (h *helper) deleteOne(ctx context.Context, a *storage.Artifact) error {
	store, err := h.open(ctx, &a.Location)
	if err != nil {
		return err
	}
	if strings.Trim(a.Key(), "/") == "" {
		return errors.New("it has no key of its own")
	}
	var keys []string
	if a.Unpacked() {
		if keys, err = h.list(ctx, store, a.Key()); err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		keys = []string{a.Key()}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtATime)
	for _, key := range keys {
		group.Go(func() error {
			if err := h.Retry(ctx, func() error { return store.Delete(ctx, key) }); !errors.Is(err, driver.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
