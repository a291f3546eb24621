package reconciler

import (
	"math"
	"strconv"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
)

func TestOnlyAHugeWorkflowThatMovesIsALoad(t *testing.T) {
	for nodes, want := range map[int]float64{hugeNodes - 1: 0, hugeNodes: 0.5} {
		w := &loaded{wf: &api.Workflow{}}
		w.wf.Status.Nodes = map[string]*api.Node{}
		for i := range nodes {
			w.wf.Status.Nodes[strconv.Itoa(i)] = nil
		}
		var meter loadMeter
		now := time.Unix(0, 0)
		for range 600 {
			now = now.Add(time.Second / 10)
			meter.count(w, now.Add(-time.Second/20), now)
		}
		if got := meter.add(0, now); math.Abs(got-want) > want/50 {
			t.Errorf("%d nodes, reconciled for half of the time, gave %f", nodes, got)
		}
		if got := meter.add(0, now.Add(time.Minute)); got > 0.001 {
			t.Errorf("%d nodes still give %f a minute later", nodes, got)
		}
	}
}
