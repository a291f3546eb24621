// Package memo keeps the caches of memoized templates, as Argo does: each is a labelled
// ConfigMap in the controller's namespace, with an entry's JSON under each key.
//
// A save touches only its own keys, so any number of replicas share a cache without conflict.
// Whatever rewrites or removes an entry is conditional on the version that it read.
package memo
