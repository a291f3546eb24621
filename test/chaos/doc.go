// Package chaos runs real replicas and a three-member etcd, each in a network namespace of its own, through random
// faults under load. It needs root, and runs only on request: `make chaos` or `make chaos-short`.
//
// A run has several rounds. In each, workflows are submitted continuously while two sequences of faults, called lanes, run
// side by side. Then the faults stop. All work must end and leave nothing behind, without another hand-over to unblock it.
//
// Nothing that the replicas say is taken as evidence. Steps record their own runs in a file, and every version of
// every object is read from the two etcds themselves. Porcupine checks the histories of each shard's
// ownership and of a semaphore's permits.
package chaos
