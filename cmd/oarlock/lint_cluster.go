package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/controller/preview"
	"oarlock.dev/oarlock/internal/install"
)

// lintClusterFlags are lint's flags for what is stored in a cluster.
type lintClusterFlags struct {
	asked   bool
	options preview.Options
}

func (f *lintClusterFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.asked, "cluster", false,
		"check a cluster's templates, schedules, unfinished workflows and Argo's settings, in place of files")
	flags.StringVar(&f.options.ArgoNamespace, "argo-namespace", "argo", "with --cluster, the `namespace` of Argo's ConfigMap and leader Lease")
	flags.StringVar(&f.options.ConfigMap, "configmap", install.ArgoConfigMap, "with --cluster, the `name` of Argo's ConfigMap")
}

// lintCluster checks the objects that are stored in a cluster. It applies the controller's rules, so it is strict only if
// asked to be.
func (f *lintFlags) lintCluster(command *cobra.Command) error {
	config, _, err := f.cluster.load()
	if err != nil {
		return err
	}
	options := f.stored.options
	options.Namespace, options.ArgoVersion = f.cluster.namespace, string(f.argoVersion)
	options.StrictFields = f.strict && command.Flags().Changed("strict")
	problems, objects, err := preview.Cluster(command.Context(), config, options)
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	return printProblems(command.OutOrStdout(), problems, countOf(objects, "object"), f.output.json)
}
