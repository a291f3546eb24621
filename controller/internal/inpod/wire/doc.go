// Package wire is what the controller and the helpers in pods say to each other.
//
// The controller hands each wrapped container a Task in an environment variable.
// One container of the pod answers with a Report: in a frame at the start of its
// termination message if that is sure to fit, and otherwise in a
// WorkflowTaskResult, which it writes before it exits. So once that container has
// ended, a report that is in neither place will never come.
//
// Pods outlive the controller that made them, so these formats only ever gain
// fields. The package uses the standard library alone, to keep oarlock-exec small.
// What oarlock-io is asked to do is in package job; its answer is a Report too.
package wire
