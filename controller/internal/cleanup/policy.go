package cleanup

import (
	"reflect"
	"sync/atomic"

	"oarlock.dev/oarlock/controller/internal/config"
)

// policy is the settings of clean-up that the controllers and periodic tasks were last started under.
type policy struct {
	// latest is the newest Config that is known to have those settings. It spares comparing one Config twice.
	latest atomic.Pointer[config.Config]
}

func newPolicy(cfg *config.Config) *policy {
	p := &policy{}
	p.latest.Store(cfg)
	return p
}

// holdsIn reports whether cfg has the same settings of clean-up. It may be called concurrently.
func (p *policy) holdsIn(cfg *config.Config) bool {
	known := p.latest.Load()
	if cfg == known {
		return true
	}
	same := reflect.DeepEqual(cfg.Retention, known.Retention) && reflect.DeepEqual(cfg.Persistence, known.Persistence) &&
		reflect.DeepEqual(cfg.Synchronization, known.Synchronization)
	if same {
		p.latest.Store(cfg)
	}
	return same
}
