//go:build linux

package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// A fault lasts for a random time, which may be shorter or longer than a replica's lease.
	shortestHold = time.Second
	longestHold  = 7 * time.Second
	// Faults of up to longHold may last long enough for a replica to give up on Argo's Lease, and on a silent connection.
	longHold = 50 * time.Second
	// recovery is how long a lane lets the replicas recover. It is not a deadline, because the other lane may be holding
	// them up.
	recovery = 10 * time.Second
)

// A lane injects one fault after another. The seed fixes their order and lengths, but not which replicas they hit.
type lane struct {
	bed    *bed
	load   *load
	faults []fault
	// longOdds is the share of faults that may be held for up to longHold.
	longOdds float64
	// rest is a pause before each fault, so that the replicas have work under way when it hits.
	rest   time.Duration
	random *rand.Rand

	struck int
	// note is what the log says of the present fault.
	note string
}

// run strikes every fault once, in random order, and goes on in that way until it has done enough.
func (l *lane) run(enough func() bool) error {
	for deck := 0; deck == 0 || !enough(); deck++ {
		for _, i := range l.random.Perm(len(l.faults)) {
			if deck > 0 && enough() {
				break
			}
			if err := l.strike(l.faults[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) strike(f fault) error {
	if err := l.bed.sleep(l.rest); err != nil {
		return err
	}
	// A fault that finds everything at a standstill would test nothing.
	done := l.load.done()
	l.giveTime(func() bool { return l.load.done() > done })

	start := time.Now()
	submitted, open := l.load.count()
	l.note = ""
	if err := f.strike(l); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	l.struck++
	l.bed.t.Logf("%s for %4.1f s, %3d of %d open: %s%s", start.Format("15:04:05.000"), time.Since(start).Seconds(), open, submitted, f.name, l.note)
	return nil
}

func (l *lane) giveTime(recovered func() bool) {
	for end := time.Now().Add(recovery); !recovered() && time.Now().Before(end) && l.bed.ctx.Err() == nil; {
		time.Sleep(pollInterval)
	}
}

func (l *lane) hold() error {
	longest := longestHold
	if l.random.Float64() < l.longOdds {
		longest = longHold
	}
	return l.bed.sleep(shortestHold + time.Duration(l.random.Int64N(int64(longest-shortestHold))))
}

// victim picks a running replica: one that works shards, if there is one.
func (l *lane) victim(among []*server) (victim *server) {
	order, shards := l.random.Perm(len(among)), 0
	for _, i := range order {
		if among[i].running() != nil {
			victim, shards = among[i], l.bed.shardsOf(among[i])
			if shards > 0 {
				break
			}
		}
	}
	l.note = fmt.Sprintf(" (%s, with %d shards)", victim.name, shards)
	return victim
}

func pick[T any](l *lane, from []T) T { return from[l.random.IntN(len(from))] }
