// Package timeline works out where each node of a workflow spent its time. Both the
// controller's traces and the page of `oarlock run --trace` are drawn from it.
//
// Kubernetes stores times in whole seconds, and many steps take less than that. So a [Recorder] also notes when it saw
// each thing happen, and uses that to place the moment within its stored second, never outside it. A container whose
// stored start is 10:00:03, and which was seen running at 10:00:03.4, is drawn from 10:00:03.4. If it was first seen at
// 10:00:05, it is drawn from 10:00:03.999. A start that was not seen is rounded down, and an end is rounded up.
//
// The package does no I/O and reads no clock.
package timeline
