package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Upkeep holds Argo's environment variables for what is kept, and how long. docs/reference/retention.md names them.
type Upkeep struct {
	// CachePeriod is zero if the caches of memoized templates are never cleaned.
	CachePeriod, CacheIdle    time.Duration
	ArchivePeriod             time.Duration
	OffloadPeriod, OffloadTTL time.Duration
	AlwaysOffload             bool
	SkipEstimates             bool
}

// ReadUpkeep reads those variables.
func ReadUpkeep(getenv func(string) string) (Upkeep, error) {
	var faults []error
	duration := func(name string, otherwise time.Duration) time.Duration {
		d, err := time.ParseDuration(cmp.Or(getenv(name), otherwise.String()))
		if err != nil || d < 0 {
			faults = append(faults, fmt.Errorf("%s: %q is not a duration, such as 5m", name, getenv(name)))
		}
		return d
	}
	u := Upkeep{
		CachePeriod: duration("CACHE_GC_PERIOD", 0), CacheIdle: duration("CACHE_GC_AFTER_NOT_HIT_DURATION", 30*time.Second),
		ArchivePeriod: duration("ARCHIVED_WORKFLOW_GC_PERIOD", 24*time.Hour),
		OffloadPeriod: duration("WORKFLOW_GC_PERIOD", 5*time.Minute), OffloadTTL: duration("OFFLOAD_NODE_STATUS_TTL", 5*time.Minute),
		AlwaysOffload: getenv("ALWAYS_OFFLOAD_NODE_STATUS") == "true", SkipEstimates: getenv("SKIP_WORKFLOW_DURATION_ESTIMATION") == "true",
	}
	return u, errors.Join(faults...)
}
