package store

import "time"

const (
	// failuresBeforeTelling keeps the user from hearing of a refusal that lasts only for a moment.
	failuresBeforeTelling = 3
	// tellEvery is well within the hour for which Kubernetes keeps an Event.
	tellEvery = 10 * time.Minute
)

// Failures counts the failed tries in a row at some work on one object.
type Failures struct {
	Count  int
	toldAt time.Time
}

// Add counts one more, and reports whether to tell the object's user of it now.
func (f *Failures) Add(err error, now time.Time) (tell bool) {
	f.Count++
	if f.Count < failuresBeforeTelling || !Obstructed(err) || now.Sub(f.toldAt) < tellEvery {
		return false
	}
	f.toldAt = now
	return true
}
