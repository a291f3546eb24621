package cleanup

import (
	"reflect"
	"sync/atomic"

	"oarlock.dev/oarlock/controller/internal/config"
)

// policy is the settings that a part of the clean-up was last started under.
type policy struct {
	// part picks those settings out of a Config.
	part func(*config.Config) any
	// latest is the newest Config that is known to have them. It spares comparing one Config twice.
	latest atomic.Pointer[config.Config]
}

func newPolicy(cfg *config.Config, part func(*config.Config) any) *policy {
	p := &policy{part: part}
	p.latest.Store(cfg)
	return p
}

// holdsIn reports whether cfg has the same settings. It may be called concurrently.
func (p *policy) holdsIn(cfg *config.Config) bool {
	known := p.latest.Load()
	if cfg == known {
		return true
	}
	same := reflect.DeepEqual(p.part(cfg), p.part(known))
	if same {
		p.latest.Store(cfg)
	}
	return same
}
