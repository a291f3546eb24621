// Package rules holds the tests of the repository's own rules: where each package belongs and what it may import,
// which packages may read a clock or start a goroutine, how large a type may grow, and that the manual's links hold.
package rules
