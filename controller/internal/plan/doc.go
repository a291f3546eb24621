// Package plan turns a workflow's JSON into validated, resolved templates.
//
// Compile merges the workflow with its workflowTemplateRef and the controller's
// defaults, decodes the result strictly against package spec, and validates every
// template that the workflow can reach. A field that Oarlock does not carry out is a
// Fault, and so is never ignored. Lint does the same for a file, and adds warnings.
//
// The package does no I/O. Shared templates come from a Library, which may answer
// "not known yet": the call then returns what is missing, to be fetched before it is
// made again. A shared template is frozen when it is first resolved, and Persist writes
// it into the workflow, so later edits to the original never reach a running workflow.
//
// Each template is decoded and checked once, however many calls lead to it.
// A Plan is not safe for concurrent use.
package plan
