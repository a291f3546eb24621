// Package lockuse finds which objects use which locks, so that no lock gets holders under two controllers.
//
// A lock belongs to its own namespace, its home, and only the controller that has that namespace may grant it.
// For example, the workflow team-a/train names the mutex gpu of the namespace shared. That is a [Use] with the home
// shared, and it is [Crossing] if just one of the two namespaces is adopted.
//
// The package goes by what is written and stored, and runs nothing. So it also finds the locks of steps that will be
// skipped. It cannot find one whose namespace, or whose template's name, comes from a step's input, until the
// workflow's status lists it.
package lockuse
