// Package storage holds the parts of Argo's objects that say what an artifact is and where it lies.
//
// A [Location] is complete if it names a store, or key-only if it takes all but its key from a
// [Repository]. Locations are shared between nodes and never edited: each method returns a copy.
//
// The package uses the standard library alone, so that the helpers inside pods start quickly.
package storage
