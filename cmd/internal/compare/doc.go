// Package compare says how one run differs from another: in what it was given, in how its steps ended, and in where its time
// went. It is behind `oarlock diff`.
//
// It does no I/O and reads no clock. It reads a spec as plain JSON, so it also compares fields that Oarlock does not know.
// Names and values pass through unchanged, so whoever shows them must clean them.
package compare
