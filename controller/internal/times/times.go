// Package times compares times of which a zero one stands for never, as it does in a deadline or a timer.
package times

import "time"

// Earliest returns the earlier of two times. It is zero only if both are.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
