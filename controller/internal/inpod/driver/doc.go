// Package driver reaches the stores that artifacts lie in. Only oarlock-io links it.
//
// A [Store] moves whole objects between a store and files, with memory that does not grow with
// their size. Its methods try once: [Env.Retry] repeats those that fail in a way that may pass.
package driver
