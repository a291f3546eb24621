package simulation

import (
	"math"
	"math/rand/v2"
	"time"
)

// random makes every choice of a run.
type random struct{ *rand.Rand }

func (r random) chance(percent int) bool { return r.IntN(100) < percent }

// between returns a log-uniform duration: each order of magnitude between the bounds is equally likely.
func (r random) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), r.Float64()))
}

func pick[T any](r random, from ...T) T { return from[r.IntN(len(from))] }

// some returns a random subset, in which each element has the given chance.
func some[T any](r random, percent int, from ...T) (chosen []T) {
	for _, thing := range from {
		if r.chance(percent) {
			chosen = append(chosen, thing)
		}
	}
	return chosen
}
