package trial

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"sync"
	"time"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fleet"
)

const (
	profilePath = "/debug/pprof/profile"
	// profileSeconds is the length of each file. A profile's length is fixed as it starts, and the work's is not known.
	profileSeconds = "5"
)

func ownProfile() ([]byte, error) {
	var profile bytes.Buffer
	length, _ := time.ParseDuration(profileSeconds + "s") // It is valid.
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return nil, err
	}
	time.Sleep(length)
	pprof.StopCPUProfile()
	return profile.Bytes(), nil
}

// startProfiles saves CPU profiles of the harness, the embedded API server and each replica, one after another, until stopped.
func (t *trial) startProfiles(ctx context.Context) (stop func()) {
	if t.Profiles == "" {
		return func() {}
	}
	var profilers sync.WaitGroup
	wanted, enough := context.WithCancel(ctx)
	keep := func(name string, excused func() bool, fetch func() ([]byte, error)) {
		profilers.Go(func() {
			for i := 0; wanted.Err() == nil && !excused(); i++ {
				profile, err := fetch()
				if err == nil {
					err = os.WriteFile(fmt.Sprintf("%s-%s-%03d.pprof", t.Profiles, name, i), profile, 0o644)
				}
				if err != nil && !excused() {
					t.fail(fmt.Errorf("save a profile of %s: %w", name, err))
				}
			}
		})
	}
	keep("harness", func() bool { return false }, ownProfile)
	if t.env.Embedded() {
		keep("apiserver", func() bool { return false }, func() ([]byte, error) {
			return environment.Send(ctx, t.env.Client.Discovery().RESTClient().Get().AbsPath(profilePath).Param("seconds", profileSeconds))
		})
	}
	if t.Fleet.Engine == fleet.Oarlock {
		for i, replica := range t.fleet.Members() {
			keep(fmt.Sprintf("replica%d", i), func() bool { return t.fleet.Failed(replica) }, func() ([]byte, error) {
				return replica.Get(ctx, profilePath+"?seconds="+profileSeconds)
			})
		}
	}
	return func() {
		enough()
		profilers.Wait()
	}
}
