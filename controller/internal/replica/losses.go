package replica

import (
	"maps"
	"slices"
	"time"

	"oarlock.dev/oarlock/lease"
)

const (
	// forgiveEvery is how long it takes for one loss to be forgotten.
	forgiveEvery = 10 * time.Minute
	// firstRampStep applies after a second loss. It doubles with each further one, up to maxLosses.
	firstRampStep = 2 * time.Second
	maxLosses     = 7
)

// losses remembers, by name, the replicas whose sessions have ended while they had shards.
// Every member keeps it, so that a new leader knows it too.
type losses map[string]lossRecord

type lossRecord struct {
	// forgivenAt is when the last of the losses is forgotten.
	forgivenAt time.Time
	// step is how often the replica's limit on shards doubles once it is back. Zero is no limit.
	step time.Duration
	// backAt is when the replica joined again. It is zero until then.
	backAt time.Time
}

// see compares two views of one session.
func (l losses) see(before, after lease.View, now time.Time) {
	maps.DeleteFunc(l, func(_ string, r lossRecord) bool { return !now.Before(r.forgivenAt) })
	for _, member := range before.Members {
		if !has(after, member) && !member.Leaving && claims(before, member.ID) {
			l[member.Name] = l[member.Name].lose(now)
		}
	}
	for _, member := range after.Members {
		// After a crash, a replica may be back before its last session has run out.
		crashed := func(m lease.Member) bool { return m.Name == member.Name && !m.Leaving && has(after, m) }
		if r, known := l[member.Name]; known && (r.backAt.IsZero() || !has(before, member) && slices.ContainsFunc(before.Members, crashed)) {
			r.backAt = now
			l[member.Name] = r
		}
	}
}

func has(view lease.View, member lease.Member) bool {
	return slices.ContainsFunc(view.Members, func(m lease.Member) bool { return m.ID == member.ID })
}

func (r lossRecord) lose(now time.Time) lossRecord {
	left := min(max(r.forgivenAt.Sub(now), 0)+forgiveEvery, maxLosses*forgiveEvery)
	next := lossRecord{forgivenAt: now.Add(left)}
	// A single loss may be bad luck.
	if count := int((left + forgiveEvery - 1) / forgiveEvery); count > 1 {
		next.step = firstRampStep << (count - 2)
	}
	return next
}

// limit returns how many of the shards the replica may have, and until when. It starts at one, so that the replica
// is ready at once and can prove itself.
func (r lossRecord) limit(now time.Time, shards int) (most int, until time.Time, limited bool) {
	if r.step == 0 {
		return 0, time.Time{}, false
	}
	for most, until = 1, r.backAt.Add(r.step); most < shards && !now.Before(until); until = until.Add(r.step) {
		most *= 2
	}
	return most, until, most < shards
}
