// Package stages records where each step of a workflow spends its time, and the cause of each lasting wait.
//
// The controller shows a [Recorder] the workflow and its pods in every reconcile, and stores what [Recorder.Encode]
// returns in the commits that it makes anyway. A reader calls [Read], which adds what the pods and their Events tell.
// Nothing is ever decided from the record, so to lose it, or to find it forged, costs only the explanation.
//
// Kubernetes stores times in whole seconds. The time at which something was seen places it within its second.
//
// The package does no I/O and reads no clock.
package stages
