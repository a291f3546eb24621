//go:build linux

package iohelper

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/driver"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/controller/internal/language/expr"
)

func (h *helper) runData(ctx context.Context, d *job.Data, report *wire.Report) error {
	source := d.Source.ArtifactPaths
	store, err := h.storeOf(ctx, source)
	if err != nil {
		return storeError{err}
	}
	keys, found, err := h.listPaths(ctx, store, &source.Location)
	if err != nil {
		return storeError{fmt.Errorf("listing artifact %s: %w", source.Name, err)}
	}
	if !found && source.Key() != "" && !source.Optional {
		return fmt.Errorf("no key found below %s", source.Key())
	}
	var data any = slices.DeleteFunc(append([]string{}, keys...), isMarker)
	for i, step := range d.Transformation {
		if step.Expression == "" {
			continue
		}
		if data, err = expr.Eval(step.Expression, variables(map[string]any{"data": data})); err != nil {
			return fmt.Errorf("transformation %d: %w", i, err)
		}
	}
	result, err := json.Marshal(data)
	if err == nil {
		report.Result = new(string(result))
	}
	return err
}

// listPaths lists the keys below a location, as Argo does in that kind of store. found is false only for a folder that
// does not exist: a prefix that matches nothing gives an empty list.
func (h *helper) listPaths(ctx context.Context, store driver.Store, l *storage.Location) (keys []string, found bool, err error) {
	key := l.Key()
	if listsByPrefix(l) || l.ByPlugin() {
		_, keys, err = h.list(ctx, store, key)
		if l.GCS != nil && !isMarker(key) && slices.Contains(keys, key) {
			keys = []string{key}
		}
		return keys, true, err
	}
	if _, keys, err = h.list(ctx, store, folderPrefixes(l)...); err != nil || len(keys) > 0 || l.S3 == nil {
		return keys, len(keys) > 0, err
	}
	// In S3, a key that names an object counts as an empty folder.
	_, keys, err = h.list(ctx, store, key)
	return nil, slices.Contains(keys, key), err
}
