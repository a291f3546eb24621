//go:build linux

package chaos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	// idleConnections is how many a replica keeps for its next writes.
	idleConnections = 25
	// spareGoroutines allows for the periodic tasks that come with one of the shards. A replica begins hundreds of terms in
	// a full run, so a leak of one goroutine for each term would still show.
	spareGoroutines = 25
	// spareHeap allows for buffers and maps that a deeper backlog has stretched.
	spareHeap = 3 << 20
	// measurePause is long, because measuring makes a replica collect its heap.
	measurePause = 3 * time.Second
)

// usage is what a replica holds at rest: with its usual share of the shards, and no workflow.
type usage struct {
	// goroutines leaves out the two of each connection that is kept for writes.
	goroutines, connections, files int
	// heap and resident are in bytes, just after a collection.
	heap, resident int
}

// soak follows the replicas that are never stopped, from one round's end to the next.
type soak struct {
	bed *bed
	// fresh is each one's usage before any fault, and warm that after the first round, when its caches have filled.
	fresh, warm map[*server]usage
}

func (b *bed) newSoak() (*soak, error) {
	s := &soak{bed: b, fresh: map[*server]usage{}, warm: map[*server]usage{}}
	for _, r := range b.survivors() {
		// A shard counts as worked before all of its watches have begun.
		var failed error
		err := b.await(r.name+" to come to rest", func() bool {
			before := s.fresh[r]
			s.fresh[r], failed = s.measure(r, 0)
			return failed == nil && s.fresh[r].goroutines == before.goroutines || b.sleep(measurePause) != nil
		})
		if err != nil {
			return nil, errors.Join(err, failed)
		}
		b.t.Logf("%s holds %s", r.name, s.fresh[r])
	}
	return s, nil
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d idle connections, %d files, %.1f MiB of heap and %d MiB in all",
		u.goroutines, u.connections, u.files, float64(u.heap)/(1<<20), u.resident>>20)
}

// check waits for each survivor to come back to what it held before.
func (s *soak) check(round int) {
	for _, r := range s.bed.survivors() {
		var got usage
		var failed error
		warm, warmed := s.warm[r]
		err := s.bed.await(r.name+" to give back what it took", func() bool {
			got, failed = s.measure(r, round)
			flat := failed == nil && got.goroutines <= s.fresh[r].goroutines+spareGoroutines && got.connections <= idleConnections &&
				(!warmed || got.heap <= warm.heap+spareHeap)
			return flat || s.bed.sleep(measurePause) != nil
		})
		if err != nil {
			s.bed.t.Errorf("%v (%v)", err, failed)
		}
		s.warm[r] = cmp.Or(warm, got)
		s.bed.t.Logf("%s holds %s", r.name, got)
	}
}

// measure also keeps the replica's profiles, which say where a leak is.
func (s *soak) measure(r *server, round int) (usage, error) {
	ctx, cancel := context.WithTimeout(s.bed.ctx, waitTimeout)
	defer cancel()
	// Asking for the heap collects it. What is pooled takes two collections.
	for _, profile := range []string{"goroutine", "heap", "heap"} {
		data, err := s.bed.get(ctx, r, "/debug/pprof/"+profile+"?gc=1")
		if err := cmp.Or(err, os.WriteFile(s.bed.file(fmt.Sprintf("%s.round-%d.%s", r.name, round, profile)), data, 0o600)); err != nil {
			return usage{}, err
		}
	}
	stacks, stacksErr := s.bed.get(ctx, r, stacksPath)
	text, err := s.bed.get(ctx, r, "/metrics")
	if err := cmp.Or(stacksErr, err); err != nil {
		return usage{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	gauge := func(name string) int {
		if len(families[name].GetMetric()) == 0 {
			err = cmp.Or(err, fmt.Errorf("%s serves no %s", r.name, name))
			return 0
		}
		return int(families[name].GetMetric()[0].GetGauge().GetValue())
	}
	measured := usage{files: gauge("process_open_fds"), heap: gauge("go_memstats_heap_alloc_bytes"), resident: gauge("process_resident_memory_bytes")}
	measured.connections = bytes.Count(stacks, []byte("net/http.(*persistConn).readLoop("))
	measured.goroutines = 1 + bytes.Count(stacks, []byte("\n\ngoroutine ")) - 2*measured.connections
	if shards := s.bed.shardsOf(r); shards != usualShare {
		return usage{}, fmt.Errorf("%s works %d shards", r.name, shards)
	}
	return measured, err
}
