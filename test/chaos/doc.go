// Package chaos runs real replicas and a three-member etcd, each in a network namespace of its own, through random
// faults under load. It needs root, and runs only on request: `make chaos` or `make chaos-short`.
//
// A run is some rounds. In each, workflows stream in while two lanes of faults run side by side. Then the faults stop,
// and all work must end and leave nothing behind, with no further hand-over to shake it loose.
//
// Nothing that the replicas say is taken as evidence. Steps record their own runs in a file, and every version of
// every object is read from the two etcds themselves. Porcupine checks the histories of each shard's
// ownership and of a semaphore's permits.
package chaos
