// Package permit names locks, their holders and their waiters, and reads and writes what
// Kubernetes records of them. It is pure.
//
// That record is the truth, from which etcd's is rebuilt. A permit is held for as long as a
// workflow's [Record] lists it, or a pod that bears it may be running.
package permit
