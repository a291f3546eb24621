package main

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/schemas"
)

func newSchemaCommand() *cobra.Command {
	byName := map[string]string{"workflow": schemas.Workflow, "test": schemas.Test}
	return &cobra.Command{
		Use:   "schema workflow|test",
		Short: "Print a JSON Schema for your editor",
		Long: `Schema prints a JSON Schema, with which an editor completes fields and marks mistakes.

The one for workflows covers Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates.
The one for tests covers the files that 'oarlock test' runs.`,
		Example:   "  oarlock schema workflow > workflow.schema.json",
		ValidArgs: slices.Sorted(maps.Keys(byName)),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || byName[args[0]] == "" {
				return errors.New("name one schema: workflow or test")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			_, err := io.WriteString(command.OutOrStdout(), byName[args[0]])
			return err
		},
	}
}
