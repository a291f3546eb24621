package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/controller/preview"
	"oarlock.dev/oarlock/internal/install"
)

// lintClusterFlags are lint's flags for what is stored in a cluster.
type lintClusterFlags struct {
	asked   bool
	cluster clusterFlags
	options preview.Options
}

func (f *lintClusterFlags) register(command *cobra.Command) {
	f.cluster.register(command)
	flags := command.Flags()
	flags.Lookup("namespace").Usage = "the namespace of the objects that name none; with --cluster, the only one to look in"
	flags.BoolVar(&f.asked, "cluster", false, "check a cluster's templates, schedules, unfinished workflows and Argo's settings, in place of files")
	flags.StringVar(&f.options.ArgoNamespace, "argo-namespace", "argo", "with --cluster, the `namespace` of Argo's ConfigMap and leader Lease")
	flags.StringVar(&f.options.ConfigMap, "configmap", install.ArgoConfigMap, "with --cluster, the `name` of Argo's ConfigMap")
	command.Args = func(command *cobra.Command, paths []string) error {
		if f.asked && len(paths) > 0 {
			return errors.New("--cluster takes no file")
		} else if f.asked {
			return nil
		}
		return cobra.MinimumNArgs(1)(command, paths)
	}
}

func (f *lintClusterFlags) run(command *cobra.Command, asJSON bool) error {
	config, _, err := f.cluster.load()
	if err != nil {
		return err
	}
	f.options.Namespace = f.cluster.namespace
	problems, objects, err := preview.Cluster(command.Context(), config, f.options)
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	return printProblems(command.OutOrStdout(), problems, countOf(objects, "object"), asJSON)
}
