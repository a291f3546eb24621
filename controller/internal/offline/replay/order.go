package replay

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/statustext"
)

// A window is when a controller may have seen a node's result: not before the node ended, nor after anything that it led to.
type window struct {
	// ended and latest are those limits. noticed is the first time between them at which the controller changed anything.
	ended, noticed, latest time.Time
}

// windowsOf returns those of a record's steps and suspend nodes, by ID.
func (o *original) windowsOf() map[string]window {
	nodes := o.record.Status.Nodes
	var moments []time.Time
	for _, n := range nodes {
		if moments = append(moments, n.StartedAt.Time); !n.Type.RunsPod() && n.Type != api.TypeContainer {
			moments = append(moments, n.FinishedAt.Time)
		}
	}
	slices.SortFunc(moments, time.Time.Compare)
	windows := map[string]window{}
	for _, n := range nodes {
		if !n.Type.RunsPod() && n.Type != api.TypeSuspend {
			continue
		}
		w := window{ended: n.FinishedAt.Time, latest: o.record.Status.FinishedAt.Time}
		narrow := func(t time.Time) {
			if !t.Before(w.ended) && t.Before(w.latest) {
				w.latest = t
			}
		}
		for _, id := range n.Children {
			if next := nodes[id]; next != nil {
				narrow(next.StartedAt.Time)
			}
		}
		for name := range statustext.Around(n.Name) {
			if around := o.nodes[name]; around != nil {
				narrow(around.FinishedAt.Time)
			}
		}
		w.noticed = w.latest
		if i, _ := slices.BinarySearchFunc(moments, w.ended, time.Time.Compare); i < len(moments) && moments[i].Before(w.latest) {
			w.noticed = moments[i]
		}
		windows[n.ID] = w
	}
	return windows
}

// An order chooses, within its window, when the engine is given each result. The first few are fixed, and the rest are
// seeded by their number.
type order int

// permits returns the limit of every lock. A record does not have the limits, and its times mostly show their effect. They
// do not where a step finds in a cache what the lock's last holder stored, so one order lets a single holder in at a time.
func (o order) permits() int {
	if o == minOrders-1 {
		return 1
	}
	return math.MaxInt32
}

// tick parts results that are recorded in the same second.
const tick = time.Millisecond

func (o order) timeOf(n *api.Node, w window) time.Time {
	failureLast, failureFirst := time.Duration(0), 500*tick
	if n.Phase.Unsuccessful() {
		failureLast, failureFirst = failureFirst, failureLast
	}
	switch o {
	case 0:
		return w.noticed
	case 1:
		return w.ended.Add(failureLast)
	case 2:
		return w.latest
	case 3:
		return w.noticed.Add(failureFirst)
	}
	var seed [32]byte
	copy(seed[:], n.ID[max(0, len(n.ID)-len(seed)+1):])
	seed[len(seed)-1] = byte(o)
	random := rand.New(rand.NewChaCha8(seed))
	return []time.Time{w.ended, w.noticed, w.noticed, w.latest}[random.IntN(4)].Add(time.Duration(random.IntN(3)) * 300 * tick)
}
