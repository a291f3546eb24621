package cron

import (
	"encoding/json"
	"strconv"
	"time"

	"oarlock.dev/oarlock/controller/internal/language/expr"
)

// stopHolds evaluates spec.stopStrategy, which must be set.
func (d *decision) stopHolds() (bool, error) {
	return expr.EvalBool(d.cron.StopStrategy.Expression, d.env())
}

// whenHolds evaluates spec.when.
func (d *decision) whenHolds() (bool, error) {
	if d.cron.When == "" {
		return true, nil
	}
	condition, err := expr.Expand(d.cron.When, d.env())
	if err != nil {
		return false, err
	}
	return expr.When(condition)
}

// env holds the cronworkflow variables. Before the first run, lastScheduledTime is nil.
func (d *decision) env() expr.Env {
	const prefix = "cronworkflow."
	meta := d.cron.Meta
	vars := expr.Map{
		prefix + "name": meta.Name, prefix + "namespace": meta.Namespace,
		prefix + "succeeded": strconv.FormatInt(d.Succeeded, 10), prefix + "failed": strconv.FormatInt(d.Failed, 10),
	}
	typed := map[string]any{prefix + "succeeded": int(d.Succeeded), prefix + "failed": int(d.Failed), prefix + "lastScheduledTime": nil}
	if last := d.LastScheduledTime.UTC(); !last.IsZero() {
		vars[prefix+"lastScheduledTime"], typed[prefix+"lastScheduledTime"] = last.Format(time.RFC3339), last
	}
	for name, entries := range map[string]map[string]string{"labels.": meta.Labels, "annotations.": meta.Annotations} {
		for key, value := range entries {
			vars[prefix+name+key] = value
		}
		text, _ := json.Marshal(entries) // Every map of strings has an encoding.
		vars[prefix+name+"json"] = string(text)
	}
	return expr.Env{Vars: vars, Typed: typed, Now: d.now, Seed: uint64(d.now.UnixNano()), Strict: true}
}
