// Package wire defines the formats in which the controller and the helpers in pods talk to each other.
//
// The controller hands each wrapped container a [Task] in an environment variable. One container of the pod answers
// with a [Report].
//
// Suppose that a step has one output parameter. If its value is short, the helper writes the report as the first line
// of its container's termination message (a frame), and the controller reads it in the pod's status. If the report
// might not fit there, the helper writes it to a WorkflowTaskResult before it exits. So once that container has ended,
// a report that is in neither place will never come.
//
// Pods outlive the controller that made them, so these formats only ever gain
// fields. The package uses the standard library alone, to keep oarlock-exec small.
// What oarlock-io is asked to do is in package job; its answer is a Report too.
package wire
