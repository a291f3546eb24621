// Package rules holds the tests of the repository's own rules: which package may
// import which, and which may read a clock or start a goroutine.
package rules
