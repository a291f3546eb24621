// Package plan turns a workflow's JSON into validated, resolved templates.
//
// Compile merges the workflow with its workflowTemplateRef and the controller's
// defaults, decodes the result against package spec, and validates every template that
// the workflow can reach. Lint does the same for a file, and adds warnings.
//
// Compile refuses a spec only where every Argo from 3.4 to 4.1 does, or past a limit. Any other
// mistake, such as an unknown field, is a Tolerated fault: the workflow runs, and TakeWarnings
// gives the text of its SpecWarning condition. With config.Settings.StrictFields, which plain
// lint sets, most of those are errors too.
//
// The package does no I/O. Shared templates come from a Library, which may answer
// "not known yet": the call then returns what is missing, to be fetched before it is
// made again. A shared template is frozen when it is first resolved, and Persist writes
// it into the workflow, so later edits to the original never reach a running workflow.
//
// Each template is decoded and checked once, however many calls lead to it.
// A Plan is not safe for concurrent use.
package plan
