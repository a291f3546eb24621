package engine

import "time"

// Limits on one workflow. Each lies well above what fits in a Kubernetes object, and
// is there to refuse a runaway before it costs much time or memory.
const (
	// maxDepth bounds the nesting of templates, and so recursion.
	maxDepth = 100
	// maxItems bounds the length of one loop.
	maxItems = 50_000
	// maxNodes and maxBytes bound the nodes, and the names and values in them.
	maxNodes = 100_000
	maxBytes = 64 << 20
	// maxInstantAttempts ends a retry strategy that has no limit and whose attempts fail as they begin.
	maxInstantAttempts = 100
)

// Limits on one Step. Steps that need no pod could otherwise keep a worker for seconds;
// past either limit the run asks to be woken at once, behind whoever else is waiting.
const (
	nodesPerStep = 5_000
	bytesPerStep = 8 << 20
)

// How long a pod must have been running, or pending, before that alone is worth a
// write. Both count from a time in whole seconds, so the real wait is up to a second less.
const (
	quietRunning = 1500 * time.Millisecond
	quietPending = 2500 * time.Millisecond
)
