package main

import (
	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/controller/manifest"
)

func newLintCommand() *cobra.Command {
	var output outputFlag
	var stored lintClusterFlags
	command := &cobra.Command{
		Use:   "lint FILE|DIR|-... | --cluster",
		Short: "Check workflows without running them",
		Long: `Lint validates Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates,
names the fields that Oarlock does not support, and warns where it differs from Argo on purpose.

Templates that a workflow refers to are looked up among the files. A folder stands for
all the .yaml, .yml and .json files below it, and - for standard input.
With --cluster it says, before a move from Argo, what there would be refused or behave differently.
The exit code is 2 if there is any error, and otherwise 0.`,
		RunE: func(command *cobra.Command, paths []string) error {
			if stored.asked {
				return stored.run(command, output.json)
			}
			in := readFiles(command.InOrStdin(), paths...)
			in.problems = append(in.problems, manifest.Lint(in.docs, manifest.Options{Namespace: stored.cluster.namespace})...)
			return printProblems(command.OutOrStdout(), in.problems, countOf(len(in.read), "file"), output.json)
		},
	}
	output.register(command)
	stored.register(command)
	return command
}
