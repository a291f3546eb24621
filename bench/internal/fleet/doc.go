// Package fleet runs the controller under test, Oarlock's replicas or the peer's, as processes of this machine.
// It reads what they use from the kernel, can hold each to a share of a core, and can make their leader fail.
package fleet
