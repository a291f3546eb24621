// Package driver reaches the stores that artifacts lie in. Only oarlock-io links it.
//
// A [Store] moves whole objects between a store and files, with memory that does not grow with their size. Its methods
// try once, and [Env.Retry] repeats those whose failure is transient.
package driver
