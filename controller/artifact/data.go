//go:build linux

package artifact

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/internal/expr"
	"oarlock.dev/oarlock/controller/internal/job"
	"oarlock.dev/oarlock/controller/internal/wire"
)

func (h *helper) runData(ctx context.Context, d *job.Data, report *wire.Report) error {
	source := d.Source.ArtifactPaths
	store, err := h.open(ctx, &source.Location)
	if err != nil {
		return storeError{err}
	}
	keys, err := h.list(ctx, store, source.Key())
	if err != nil {
		return storeError{fmt.Errorf("listing artifact %s: %w", source.Name, err)}
	}
	if len(keys) == 0 && source.Key() != "" && !source.Optional {
		return fmt.Errorf("no key found below %s", source.Key())
	}
	var data any = slices.DeleteFunc(append([]string{}, keys...), func(key string) bool { return strings.HasSuffix(key, "/") })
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
