// Package submission turns files and flags into the objects that one run needs, and applies them.
//
// New and Lint change nothing anywhere, so bad input is refused before anything starts.
package submission
