package flow

import (
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/times"
)

// Forever is longer than anyone waits, and far from overflowing a Duration.
const Forever = 100 * 365 * 24 * time.Hour

// Clock is the time of one decision, which the engine is given, and the time at which it wants to decide again.
type Clock struct {
	Now time.Time
	// WakeAt is zero if no timer is running.
	WakeAt time.Time
}

// WholeSeconds returns Now as the API server would store it.
func (c *Clock) WholeSeconds() metav1.Time { return WholeSeconds(c.Now) }

// Due reports whether the time has come, and otherwise asks to be woken then.
func (c *Clock) Due(t time.Time) bool {
	if c.Now.Before(t) {
		c.WakeBy(t)
	}
	return !c.Now.Before(t)
}

// WakeBy asks to be woken no later than t. A zero time asks for nothing.
func (c *Clock) WakeBy(t time.Time) { c.WakeAt = times.Earliest(c.WakeAt, t) }

// WholeSeconds returns a time as the API server would store it.
func WholeSeconds(t time.Time) metav1.Time { return metav1.NewTime(t.UTC().Truncate(time.Second)) }

// SurelyAfter returns a time at which d has passed since a stored time, whatever
// fraction of a second the storing dropped.
func SurelyAfter(stored metav1.Time, d time.Duration) time.Time {
	if d <= 0 {
		return stored.Time
	}
	return stored.Add(d).Add(time.Second)
}

// Seconds returns a duration between zero and Forever.
func Seconds(n int64) time.Duration {
	return time.Duration(min(max(n, 0), int64(Forever/time.Second))) * time.Second
}

// ParseDuration reads whole seconds or a Go duration.
func ParseDuration(text string) (time.Duration, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Seconds(n), nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("unable to parse %s as a duration: %w", text, err)
	}
	return min(d, Forever), nil
}

// Timestamp writes a time as messages and variables show it.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
