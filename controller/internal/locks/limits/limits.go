// Package limits reads how many permits a semaphore has from the ConfigMap key that names it.
// The reconciler and the lock listing both read through it, so they agree on what a limit is.
package limits

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/locks/permit"
	"oarlock.dev/oarlock/controller/internal/store"
)

// A Reader requests each ConfigMap once, and remembers the reply even if it is an error.
// Make one for each batch of locks. It is not safe for concurrent use.
type Reader struct {
	get     func(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)
	replies map[string]reply
}

type reply struct {
	configMap *corev1.ConfigMap
	err       error
}

// NewReader returns a Reader that requests ConfigMaps with get.
func NewReader(get func(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)) *Reader {
	return &Reader{get: get, replies: map[string]reply{}}
}

// ConfigMap returns a ConfigMap as it was when this Reader first asked for it.
func (r *Reader) ConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error) {
	got, known := r.replies[namespace+"/"+name]
	if !known {
		got.configMap, got.err = r.get(ctx, namespace, name)
		r.replies[namespace+"/"+name] = got
	}
	return got.configMap, got.err
}

// Semaphore returns the limit of a lock of kind permit.Semaphore. The error is a locks.PermanentError if a person has to mend it.
func (r *Reader) Semaphore(ctx context.Context, lock permit.Lock) (int, error) {
	namespace, _, path := lock.Parts()
	name, key, _ := strings.Cut(path, "/")
	configMap, err := r.ConfigMap(ctx, namespace, name)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return 0, locks.PermanentError(err.Error())
	case err != nil:
		return 0, errors.New(store.Cause(err))
	}
	return In(configMap, key)
}

// In returns the limit under a key of a ConfigMap, or a locks.PermanentError.
func In(configMap *corev1.ConfigMap, key string) (int, error) {
	text, found := configMap.Data[key]
	if !found {
		return 0, locks.PermanentError(fmt.Sprintf("Sync configuration key '%s' not found in ConfigMap", key))
	}
	// The value is not shown, since a workflow may name a ConfigMap that its author cannot read.
	limit, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, locks.PermanentError(fmt.Sprintf("key '%s' of ConfigMap %s is not a whole number of 0 or more", key, configMap.Name))
	}
	return int(limit), nil
}
