package metrics

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"oarlock.dev/oarlock/controller/internal/engine"
)

// MaxRealtime bounds the real-time gauges of one workflow, each of which every scrape reads.
const MaxRealtime = 10_000

var errTooManyRealtime = fmt.Errorf("the workflow shows %d real-time gauges, which is the limit", MaxRealtime)

// A CustomSet holds the samples of one workflow's own metrics. Show may be called at any time, and the other methods
// belong to the workflow's reconcile. The zero value is an empty set.
type CustomSet struct {
	// uncommitted holds samples until what they measure is stored as finished.
	uncommitted []Custom

	mu sync.Mutex
	// realtime holds the real-time gauges, by node ID.
	realtime map[string][]Custom
}

// A Refusal names a metric that is not recorded, with the cause to show its user.
type Refusal struct {
	Name  string
	Cause error
}

// Add finds each sample its series, and returns the metrics that can have none. A real-time gauge is shown at once, and
// any other sample waits for TakeUncommitted.
func (s *CustomSet) Add(namespace string, samples []engine.Sample) (refused []Refusal) {
	if len(samples) == 0 {
		return nil
	}
	running, room := map[string][]Custom{}, s.realtimeRoom(samples)
	for _, sample := range samples {
		custom, err := Admit(namespace, sample)
		switch {
		case err != nil:
			refused = append(refused, Refusal{sample.Metric.Name, err})
		case sample.Since.IsZero():
			s.uncommitted = append(s.uncommitted, custom)
		case room <= 0:
			refused = append(refused, Refusal{sample.Metric.Name, errTooManyRealtime})
		default:
			room--
			running[sample.NodeID] = append(running[sample.NodeID], custom)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.realtime == nil {
		s.realtime = map[string][]Custom{}
	}
	maps.Copy(s.realtime, running)
	return refused
}

// realtimeRoom returns how many real-time gauges the samples may have. They take the place of their nodes' earlier ones.
func (s *CustomSet) realtimeRoom(samples []engine.Sample) int {
	sampled, room := map[string]bool{}, MaxRealtime
	for _, sample := range samples {
		sampled[sample.NodeID] = true
	}
	// Only the workflow's own reconciles change the map, so to read it here takes no lock.
	for id, shown := range s.realtime {
		if !sampled[id] {
			room -= len(shown)
		}
	}
	return room
}

// TakeUncommitted removes and returns the samples that wait for a commit.
func (s *CustomSet) TakeUncommitted() []Custom {
	samples := s.uncommitted
	s.uncommitted = nil
	return samples
}

// DropRealtime stops showing the real-time gauges of the nodes that have ended. The workflow's own have the empty ID.
func (s *CustomSet) DropRealtime(ended func(nodeID string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.realtime, func(id string, _ []Custom) bool { return ended(id) })
}

// Show adds the real-time gauges to a reading.
func (s *CustomSet) Show(r Reading, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, samples := range s.realtime {
		for _, sample := range samples {
			sample.Show(r, now)
		}
	}
}
