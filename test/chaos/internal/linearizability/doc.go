// Package linearizability checks with Porcupine that what happened in a run has an order in which it keeps the rules.
//
// The events come from stores that share no order, so each is known only to lie within a span of time.
// A wider span can hide a fault, but never invents one: a starved machine makes the check weaker, not flaky.
package linearizability
