package memo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// cacheType is the value of api.LabelConfigMapType without which a ConfigMap is left alone.
const cacheType = "Cache"

// maxTries bounds the tries of a write that loses a race.
const maxTries = 3

// Caches are those of one installation.
type Caches struct {
	ConfigMaps kubeclient.ConfigMaps
	// Settings is the name of Argo's ConfigMap, if that is not the usual one.
	Settings string
}

// reserved reports whether a controller takes its settings from a ConfigMap of this name.
// Such a ConfigMap need not exist, and a workflow must not be able to create it as a cache.
func (c Caches) reserved(name string) bool {
	names := []string{c.Settings, install.ArgoConfigMap, install.ConfigMap, storage.RepositoriesConfigMap}
	return name != "" && slices.Contains(names, name)
}

// open reads a cache, or returns nil if it does not exist. It refuses a ConfigMap that is not a cache.
func (c Caches) open(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	if c.reserved(name) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("memoize.cache.configMap.name: %q is reserved for the controller's settings", name))
	}
	cache, err := c.ConfigMaps.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case cache.Labels[api.LabelConfigMapType] != cacheType:
		return nil, apierrors.NewBadRequest(
			fmt.Sprintf("memoization configmap doesn't have label %s = %s, refusing to use it", api.LabelConfigMapType, cacheType))
	}
	return cache, nil
}

// patch sets entries, and removes those that are nil, on the condition that the UID and version in preconditions still hold.
func (c Caches) patch(ctx context.Context, name string, preconditions metav1.ObjectMeta, entries map[string]*string) error {
	body, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta  `json:"metadata"`
		Data     map[string]*string `json:"data"`
	}{preconditions, entries})
	if err == nil {
		_, err = c.ConfigMaps.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}

func unchanged(cache *corev1.ConfigMap) metav1.ObjectMeta {
	return metav1.ObjectMeta{UID: cache.UID, ResourceVersion: cache.ResourceVersion}
}

// Load returns the entries under the keys, and records the time of each hit. An entry that cannot be read is
// left out, and so will be replaced.
func (c Caches) Load(ctx context.Context, name string, keys []string, now time.Time) (map[string]*engine.Memo, error) {
	for try := 1; ; try++ {
		cache, err := c.open(ctx, name)
		if cache == nil {
			return nil, err
		}
		found, touched := map[string]*engine.Memo{}, map[string]*string{}
		for _, key := range keys {
			if entry := decode(cache.Data[key]); entry != nil {
				found[key] = entry
				if now.Unix() > entry.LastHitAt.Unix() {
					touched[key] = touch(cache.Data[key], now)
				}
			}
		}
		if len(touched) > 0 {
			err = c.patch(ctx, name, unchanged(cache), touched)
		}
		// A hit that is not recorded costs at worst an early clean-up, so no error of the patch is returned.
		if !apierrors.IsConflict(err) || try == maxTries {
			return found, nil
		}
	}
}

func decode(text string) (entry *engine.Memo) {
	if json.Unmarshal([]byte(text), &entry) != nil {
		return nil
	}
	return entry
}

// touch moves the last hit of an entry that decodes, and keeps what Oarlock does not know of it.
func touch(text string, now time.Time) *string {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(text), &fields)
	fields["lastHitTimestamp"], _ = metav1.NewTime(now).MarshalJSON()
	touched, _ := json.Marshal(fields)
	return new(string(touched))
}

// Save stores entries, and makes the cache if there is none.
func (c Caches) Save(ctx context.Context, name string, entries map[string]*engine.Memo) (err error) {
	data, patch := map[string]string{}, map[string]*string{}
	for key, entry := range entries {
		text, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		data[key], patch[key] = string(text), new(string(text))
	}
	for range maxTries {
		var cache *corev1.ConfigMap
		if cache, err = c.open(ctx, name); err != nil {
			return err
		}
		if cache != nil {
			err = c.patch(ctx, name, metav1.ObjectMeta{UID: cache.UID}, patch)
		} else {
			meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelConfigMapType: cacheType}}
			_, err = c.ConfigMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
		}
		if !lostRace(err) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("error creating cache entry: %w", err)
	}
	return nil
}

func lostRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}

// DeleteExpired removes the entries that were last hit before a time, and the caches that this leaves empty.
// A cache that changes meanwhile is left for the next call.
func (c Caches) DeleteExpired(ctx context.Context, before time.Time) error {
	caches, err := c.ConfigMaps.List(ctx, metav1.ListOptions{LabelSelector: api.LabelConfigMapType + "=" + cacheType})
	if err != nil {
		return err
	}
	var errs []error
	for i := range caches.Items {
		if err := c.deleteExpiredIn(ctx, &caches.Items[i], before); err != nil && !lostRace(err) {
			errs = append(errs, fmt.Errorf("cache %s: %w", caches.Items[i].Name, err))
		}
	}
	return errors.Join(errs...)
}

func (c Caches) deleteExpiredIn(ctx context.Context, cache *corev1.ConfigMap, before time.Time) error {
	unused := map[string]*string{}
	for key, text := range cache.Data {
		if entry := decode(text); entry != nil && entry.LastHitAt.Time.Before(before) {
			unused[key] = nil
		}
	}
	switch len(unused) {
	case len(cache.Data):
		return c.ConfigMaps.Delete(ctx, cache.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &cache.UID, ResourceVersion: &cache.ResourceVersion},
		})
	case 0:
		return nil
	}
	return c.patch(ctx, cache.Name, unchanged(cache), unused)
}
