// Package timeline works out where each node of a workflow spent its time. Both the
// controller's traces and the page of `oarlock run --trace` are drawn from it.
//
// Kubernetes stores whole seconds, which is longer than many steps take. So a [Recorder]
// also notes when it saw each thing happen, and uses that to place the moment within its
// stored second, never outside it. What it did not see is rounded outwards.
//
// The package does no I/O and reads no clock.
package timeline
