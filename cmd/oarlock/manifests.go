package main

import (
	"errors"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/install"
)

func newManifestsCommand() *cobra.Command {
	var options deploy.Options
	command := &cobra.Command{
		Use:     "manifests",
		Short:   "Print a complete installation",
		Example: "  oarlock manifests --registry example.com/team | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// To deploy, zero would mean the default.
			if options.Replicas == 0 || options.Shards == 0 {
				return badInput(errors.New("--replicas and --shards must be at least 1"))
			}
			text, err := deploy.Manifests(options)
			if err != nil {
				return badInput(err)
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Registry, "registry", "", "the `HOST[/PATH]` that holds the images")
	flags.StringVarP(&options.Namespace, "namespace", "n", install.DefaultNamespace, "the namespace to install in")
	flags.StringVar(&options.ArgoNamespace, "argo-namespace", "", "the namespace of Argo's ConfigMap and leader Lease (default --namespace)")
	flags.IntVar(&options.Replicas, "replicas", install.DefaultReplicas, "how many replicas to run")
	flags.IntVar(&options.Shards, "shards", install.DefaultShards, "how many shards to divide workflows among: a power of two")
	flags.BoolVar(&options.Namespaced, "namespaced", false, "run the workflows of that namespace only, with no cluster-wide rights")
	return command
}
