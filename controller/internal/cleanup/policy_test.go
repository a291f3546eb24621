package cleanup

import (
	"testing"

	"oarlock.dev/oarlock/controller/internal/config"
)

func TestOnlyTheSettingsOfCleanUpLiftItsPolicy(t *testing.T) {
	keeping := func(n int) *config.Config { return &config.Config{Retention: &config.Retention{Completed: n}} }
	p := newPolicy(keeping(3), cleanUpSettings)

	unrelated := keeping(3)
	unrelated.Parallelism = 5
	if !p.holdsIn(unrelated) || p.latest.Load() != unrelated {
		t.Error("a new parallelism lifted the policy, or will be compared again")
	}

	archiving, sharing := keeping(3), keeping(3)
	archiving.Persistence, sharing.Synchronization = &config.Persistence{Archive: true}, &config.Synchronization{}
	for name, cfg := range map[string]*config.Config{
		"another count": keeping(4), "no retention": {}, "an archive": archiving, "shared locks": sharing,
	} {
		for range 2 {
			if p.holdsIn(cfg) {
				t.Errorf("the policy holds with %s", name)
			}
		}
	}
}
