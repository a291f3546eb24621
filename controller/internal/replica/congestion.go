package replica

import "time"

const (
	// A renewal that takes congestedAbove longer than usual has queued in the API server.
	congestedAbove = 400 * time.Millisecond
	// maxHalvings leaves an eighth of the workers.
	maxHalvings = 3
	// driftRenewals is about how many slow renewals it takes to accept that the API server is slow for other reasons.
	driftRenewals = 8
)

// Congestion says how many workers a replica should use, from how long the renewals of Argo's Lease take.
//
// Replicas that together send more than the API server can serve gain nothing by it. They only delay each other's renewals,
// until they lose their shards. The renewal is the request to go by, because no tenant's webhook or object can slow it down.
// The zero value uses all workers.
type Congestion struct {
	halvings int
	// usual is how long a renewal takes without this replica's load. It is zero unless renewals have been slow with the fewest workers.
	usual time.Duration
}

// After returns the state once a renewal has ended. One that fails quickly, as while the API server restarts, shows nothing.
func (c Congestion) After(took time.Duration, failed bool) Congestion {
	if failed && took-c.usual <= congestedAbove {
		return c
	}
	c.usual = min(c.usual, took)
	switch queued := took - c.usual; {
	case queued <= congestedAbove:
		c.halvings = max(c.halvings-1, 0)
	case c.halvings == maxHalvings:
		c.usual += queued / driftRenewals
	default:
		for ; queued > congestedAbove && c.halvings < maxHalvings; queued /= 2 {
			c.halvings++
		}
	}
	return c
}

// Workers returns how many of the configured workers to use. It leaves two, so that one slow reconcile cannot stall a namespace.
func (c Congestion) Workers(configured int) int {
	return max(configured>>c.halvings, min(configured, 2))
}
