//go:build linux

package iohelper

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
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

// isURL reports whether a location is on an HTTP server, which has no folders.
func isURL(l *storage.Location) bool { return l.HTTP != nil || l.Artifactory != nil }

// isMarker reports whether an empty object under a key would only mark a folder.
func isMarker(key string) bool { return strings.HasSuffix(key, "/") }

func cleaned(key string) string {
	if key == "" {
		return ""
	}
	return path.Clean(key)
}

// folder returns the prefix of the keys below one.
func folder(key string) string {
	if key == "" {
		return ""
	}
	return strings.TrimSuffix(key, "/") + "/"
}

// objectKey returns the key under which an artifact that is one file is stored.
// Argo Server cleans a key of GCS before it reads it, and HDFS accepts only clean paths.
func objectKey(l *storage.Location) string {
	if l.GCS != nil || l.HDFS != nil {
		return cleaned(l.Key())
	}
	return l.Key()
}

// objectKeys returns the keys under which such an artifact is looked for, in order.
// Earlier versions stored an object of GCS under its key as it was written.
func objectKeys(l *storage.Location) []string {
	if l.GCS != nil {
		return slices.Compact([]string{objectKey(l), l.Key()})
	}
	return []string{objectKey(l)}
}

// folderPrefixes returns the prefixes under which the files of a folder are looked for, in order.
// Argo and Oarlock store them below the cleaned key. Another program may have used the key as it is written.
func folderPrefixes(l *storage.Location) []string {
	if l.HDFS != nil {
		return []string{folder(cleaned(l.Key()))}
	}
	return slices.Compact([]string{folder(cleaned(l.Key())), folder(l.Key())})
}

// inputPrefixes is folderPrefixes for an input. As in Argo, an input from GCS may also name just the start of some
// keys.
func inputPrefixes(l *storage.Location) []string {
	if l.GCS != nil && !isMarker(l.Key()) {
		return append(folderPrefixes(l), cleaned(l.Key()))
	}
	return folderPrefixes(l)
}

// listsByPrefix reports whether a data template's key is the start of the keys that it lists, and not a folder.
func listsByPrefix(l *storage.Location) bool { return l.GCS != nil || l.Azure != nil || l.OSS != nil }
