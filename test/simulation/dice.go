package simulation

import (
	"math"
	"math/rand/v2"
	"time"
)

// dice make every choice of a run.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between returns a time whose every order of magnitude is as likely as another.
func (d dice) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64()))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// some returns each of the things with a chance.
func some[T any](d dice, percent int, from ...T) (chosen []T) {
	for _, thing := range from {
		if d.chance(percent) {
			chosen = append(chosen, thing)
		}
	}
	return chosen
}
