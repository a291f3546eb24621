// Package schemas holds the JSON Schemas that editors use, which `make manifests` writes.
package schemas

import _ "embed"

// Workflow is the schema of Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates.
//
//go:embed workflow.json
var Workflow string

// Test is the schema of the tests that `oarlock test` runs.
//
//go:embed test.json
var Test string
