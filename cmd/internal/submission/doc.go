// Package submission turns files and flags into the objects that one run needs, and applies them.
//
// A run is of one Workflow, which may be made from a template or a CronWorkflow. Stubs are edits of the files' templates. They
// take out of a pod what needs a real cluster's nodes; the local node then lets such a pod do without missing Secrets and volumes.
//
// New and Lint change nothing anywhere, so bad input is refused before anything starts.
package submission
