package cron

import (
	"maps"
	"slices"

	"oarlock.dev/oarlock/controller/internal/observe/metrics"
	"oarlock.dev/oarlock/controller/internal/store"
)

// maxNamed is how many blocked CronWorkflows of one namespace a replica names.
const maxNamed = 10

// CollectGauges reports what [Scheduler.Blocked] returns, for all the shards of a replica.
func CollectGauges(r metrics.Reading, blocked map[store.Key]Reason) {
	// In a fixed order the same ones are named at each scrape, so that their alerts hold.
	keys := slices.SortedFunc(maps.Keys(blocked), store.Key.Compare)
	namespaces, names := metrics.First{}, map[string]metrics.First{}
	for _, key := range keys {
		namespace, name := namespaces.Label(key.Namespace, metrics.MaxNamespaces), metrics.Other
		if namespace != metrics.Other {
			if names[namespace] == nil {
				names[namespace] = metrics.First{}
			}
			name = names[namespace].Label(key.Name, maxNamed)
		}
		r.Add(metrics.CronsBlocked, 1, namespace, name, string(blocked[key]))
	}
}
