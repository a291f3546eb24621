package sleep

// A WakeUp tells one goroutine that there is something to look at. Several calls of Send before it looks count as one.
type WakeUp chan struct{}

// NewWakeUp returns a WakeUp that has not been sent.
func NewWakeUp() WakeUp { return make(WakeUp, 1) }

// Send never blocks.
func (w WakeUp) Send() {
	select {
	case w <- struct{}{}:
	default:
	}
}
