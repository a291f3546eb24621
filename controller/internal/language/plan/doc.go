// Package plan turns a workflow's JSON into validated templates that are ready to run.
//
// [Compile] does it in three stages:
//   - It merges the workflow's spec over that of its workflowTemplateRef, and both over the controller's
//     workflowDefaults (layers.go).
//   - It decodes the result into the types of package spec (decode.go).
//   - It validates every template that the workflow can reach (validate.go).
//
// The engine then asks the [Plan] for one template at a time, with [Plan.Resolve]. [Lint] runs the same stages for a
// file, and adds warnings.
//
// # What is refused
//
// Compile refuses a spec only if every Argo from 3.4 to 4.1 refuses it, or if it is past a limit. Any other mistake,
// such as an unknown field, is a [Tolerated] fault: the workflow runs, and [Plan.TakeWarnings] gives the text of its
// SpecWarning condition. With config.Settings.StrictFields, which plain lint sets, most of those are errors too.
//
// # Shared templates
//
// A shared template is a WorkflowTemplate or a ClusterWorkflowTemplate. The package does no I/O, so it gets them from a
// [Library], which may answer "not fetched yet".
//
// Suppose that a step has a templateRef to the WorkflowTemplate "build". The first Compile returns that name as
// missing. The caller fetches it and calls Compile again, which returns a Plan. The Plan has frozen a copy of the
// template that the step calls, and an edit from [Plan.TakeEdits] puts the copy into the workflow's status. Every later Compile
// reads the copy, so an edit of "build" never reaches the running workflow.
//
// Each template is decoded and checked once, however many calls lead to it.
// A Plan is not safe for concurrent use.
package plan
