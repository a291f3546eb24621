package cron

import (
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
)

// Hung reports whether a CronWorkflow has the label api.LabelHung. It must not be reconciled until a person removes that.
func (c *Cache) Hung(key store.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.crons[key]
	return o != nil && api.Marked(&o.ObjectMeta, api.LabelHung)
}
