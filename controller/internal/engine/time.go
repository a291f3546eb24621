package engine

import (
	"fmt"
	"math"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// forever is longer than anyone waits, and far from overflowing a Duration.
const forever = 100 * 365 * 24 * time.Hour

func wholeSeconds(t time.Time) metav1.Time { return metav1.NewTime(t.UTC().Truncate(time.Second)) }

// surelyAfter returns a time at which d has passed since a stored time, whatever
// fraction of a second the storing dropped.
func surelyAfter(stored metav1.Time, d time.Duration) time.Time {
	if d <= 0 {
		return stored.Time
	}
	return stored.Add(d).Add(time.Second)
}

func seconds(n int64) time.Duration {
	return time.Duration(min(max(n, 0), int64(forever/time.Second))) * time.Second
}

// parseDuration reads whole seconds or a Go duration.
func parseDuration(text string) (time.Duration, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return seconds(n), nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("unable to parse %s as a duration: %w", text, err)
	}
	return min(d, forever), nil
}

// grow returns base times factor to the given power.
func grow(base time.Duration, factor, power int) time.Duration {
	if base <= 0 {
		return 0
	}
	return time.Duration(min(float64(base)*math.Pow(float64(factor), float64(power)), float64(forever)))
}

// spell writes a duration in its two largest units.
func spell(d time.Duration) string {
	units := []struct {
		name string
		size time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}}
	for i, unit := range units {
		if d < unit.size {
			continue
		}
		text := fmt.Sprintf("%d %s", d/unit.size, unit.name)
		if d >= 2*unit.size {
			text += "s"
		}
		if i+1 < len(units) {
			text += fmt.Sprintf(" %d %ss", d%unit.size/units[i+1].size, units[i+1].name)
		}
		return text
	}
	return "0 seconds"
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
