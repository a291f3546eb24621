package metrics

// Oarlock's metrics of what a replica's shards share.
var (
	HungPasses    = counter("oarlock_hung_passes_total", "Reconciles that hung and were abandoned, which is a bug.")
	EventsDropped = counter("oarlock_events_dropped_total",
		"Events that were never stored: the backlog was full, or the write failed.", "cause")
)

// The causes of EventsDropped.
const (
	BacklogFull = "backlog"
	WriteFailed = "error"
)

// ZeroHostCounters creates these series at zero, because alerts look for a rise. Call it after Configure.
func ZeroHostCounters() {
	HungPasses.Zero()
	EventsDropped.Zero(BacklogFull)
	EventsDropped.Zero(WriteFailed)
}
