package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/submission"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/controller/preview"
)

type lintFlags struct {
	cluster     clusterFlags
	output      lintFormat
	argoVersion argoVersionFlag
	strict, fix bool
	// inCluster asks for what is stored in a cluster to be checked.
	inCluster bool
	settings  settingsFlags
}

func newLintCommand() *cobra.Command {
	f := lintFlags{output: lintText}
	command := &cobra.Command{
		Use:   "lint FILE|DIR|-... | --cluster",
		Short: "Check workflows without running them",
		Long: `Lint validates Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates,
warns of likely mistakes, and warns where Oarlock differs from Argo on purpose.

Templates that a workflow refers to are looked up among the files, and then on the cluster
if --kubeconfig or --context names one. A folder stands for all the .yaml, .yml and .json
files below it, and - for standard input.
With --cluster it says, before a move from Argo, what there would be refused or behave differently.
The exit code is 2 if there is any error, and otherwise 0.`,
		Args: f.check,
		RunE: f.run,
	}
	f.cluster.register(command)
	f.argoVersion.register(command)
	flags := command.Flags()
	flags.Lookup("namespace").Usage = namespaceUsage + ", for those in files that name none (default with --cluster: all)"
	flags.VarP(&f.output, "output", "o", "the output's format: text, json, sarif, or github for annotations in GitHub Actions")
	flags.BoolVar(&f.strict, "strict", true,
		"refuse what the controller would only warn of, such as an unknown field; off by default with --cluster")
	flags.BoolVar(&f.fix, "fix", false, "rewrite the fields that Argo 4 has dropped, in place; standard input is written to standard output")
	flags.BoolVar(&f.inCluster, "cluster", false,
		"check a cluster's templates, schedules, unfinished workflows and Argo's settings, in place of files")
	f.settings.register(command)
	addAllNamespaces(command)
	return command
}

func (f *lintFlags) check(command *cobra.Command, paths []string) error {
	switch {
	case !f.inCluster:
		return cobra.MinimumNArgs(1)(command, paths)
	case len(paths) > 0:
		return errors.New("--cluster takes no file")
	case f.fix:
		return errors.New("--fix rewrites files, and does not go with --cluster")
	case f.output == lintSARIF:
		return errors.New("-o sarif reports places in files, and does not go with --cluster")
	}
	return nil
}

func (f *lintFlags) run(command *cobra.Command, paths []string) error {
	if f.inCluster {
		return f.lintCluster(command)
	}
	reader := manifest.ReadLeniently
	if f.strict {
		reader = manifest.Read
	}
	out := command.OutOrStdout()
	if f.fix {
		if slices.Contains(paths, "-") {
			out = command.ErrOrStderr()
		}
		fix := &fixer{next: reader, stdin: command.InOrStdin(), stdout: command.OutOrStdout()}
		fix.log = func(change string) { f.output.logChange(out, command.ErrOrStderr(), change) }
		reader = fix.read
	}
	in := readFiles(reader, command.InOrStdin(), paths...)
	problems, err := f.lint(command.Context(), in.docs)
	if err != nil {
		return err
	}
	return f.output.print(out, append(in.problems, problems...), countOf(len(in.read), "file"))
}

// lint asks a cluster for templates only if a flag names one, so that $KUBECONFIG never changes its result.
func (f *lintFlags) lint(ctx context.Context, docs []manifest.Document) (manifest.Problems, error) {
	options := manifest.Options{Lenient: !f.strict, ArgoVersion: string(f.argoVersion), Namespace: f.cluster.namespace}
	if f.cluster.kubeconfig == "" && f.cluster.context == "" {
		return manifest.Lint(docs, options), nil
	}
	config, namespace, err := f.cluster.load()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // The requests go one at a time.
	cluster, err := submission.NewCluster(config)
	if err != nil {
		return nil, badInput(err)
	}
	return cluster.LintDocuments(ctx, docs, options, namespace)
}

// lintCluster checks the objects that are stored in a cluster. It applies the controller's rules, so it is strict only if
// asked to be.
func (f *lintFlags) lintCluster(command *cobra.Command) error {
	config, argo, err := f.settings.findArgo(command.Context(), &f.cluster, f.argoVersion)
	if err != nil {
		return err
	}
	options := preview.Options{Namespace: f.cluster.namespace, ArgoNamespace: argo.Namespace, ConfigMap: argo.ConfigMap, ArgoVersion: argo.Version}
	options.StrictFields = f.strict && command.Flags().Changed("strict")
	problems, objects, err := preview.Cluster(command.Context(), config, options)
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	return f.output.print(command.OutOrStdout(), problems, countOf(objects, "object"))
}
