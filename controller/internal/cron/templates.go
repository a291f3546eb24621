package cron

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/store"
)

// templateUses says which templates each CronWorkflow's last reconcile read, so that its SpecError condition follows
// them. A ClusterWorkflowTemplate has no namespace. The Cache's lock guards it.
type templateUses struct {
	byCron     map[store.Key][]types.NamespacedName
	byTemplate map[types.NamespacedName]map[store.Key]bool
}

func (u templateUses) forget(key store.Key) {
	for _, template := range u.byCron[key] {
		if delete(u.byTemplate[template], key); len(u.byTemplate[template]) == 0 {
			delete(u.byTemplate, template)
		}
	}
	delete(u.byCron, key)
}

func (c *Cache) forgetTemplates(key store.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uses.forget(key)
}

// usesTemplate must be called before the template is read, so that no change goes unnoticed.
func (c *Cache) usesTemplate(key store.Key, template types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.uses.byTemplate[template] == nil {
		c.uses.byTemplate[template] = map[store.Key]bool{}
	}
	if !c.uses.byTemplate[template][key] {
		c.uses.byTemplate[template][key] = true
		c.uses.byCron[key] = append(c.uses.byCron[key], template)
	}
}

// TemplateChanged takes a template that was made, changed or deleted.
func (c *Cache) TemplateChanged(template types.NamespacedName) []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.uses.byTemplate[template]))
}

// TemplatesListed is for a new list of templates, in which any may have changed.
func (c *Cache) TemplatesListed() []store.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.uses.byCron))
}
