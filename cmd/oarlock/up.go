package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/deploy/local"
)

const upBanner = `The cluster is ready, with %s.

%s
In another shell:

  export KUBECONFIG=%s
  oarlock run --kubeconfig "$KUBECONFIG" WORKFLOW.yaml    # or argo, or kubectl

%s
Ctrl-C stops the cluster. Its state and logs stay in %s.
`

func newUpCommand() *cobra.Command {
	var dir string
	var replicas replicasFlag
	var argoVersion argoVersionFlag
	var images imagesFlag
	var mounts mountsFlag
	command := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Run an embedded cluster until interrupted",
		Long: `Up runs a Kubernetes API server, a node and Oarlock on this machine, and writes
DIR/kubeconfig once they are ready. Given the same folder again, it carries on where it stopped.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if dir == "" {
				return badInput(errors.New("--dir is required: the folder that keeps the cluster's state"))
			}
			ctx, stop := stoppable(command.Context())
			defer stop(nil)
			return up(ctx, command, embedded.Options{
				Options:  local.Options{Dir: dir, Durable: true, ImageDir: images.dir, Mounts: (*[]local.Mount)(&mounts)},
				Replicas: int(replicas), ArgoVersion: string(argoVersion),
			})
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the `folder` that keeps the cluster's state")
	replicas.register(command)
	argoVersion.register(command)
	images.register(command)
	mounts.register(command)
	return command
}

// up runs the cluster until a signal arrives, which counts as success. It keeps running if nobody reads its output.
func up(ctx context.Context, command *cobra.Command, options embedded.Options) error {
	cluster, err := embedded.Start(ctx, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	kubeconfig, err := cluster.PublishKubeconfig()
	if err == nil {
		fmt.Fprintf(command.OutOrStdout(), upBanner, countOf(options.Replicas, "replica"), addresses(cluster, kubeconfig),
			view.ShellWord(kubeconfig), imagesFlag{options.ImageDir}.caveat(), view.Clean(cluster.Dir()))
		err = cluster.Supervise(ctx, func(text string) { fmt.Fprintln(command.ErrOrStderr(), view.Clean(text)) })
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, cluster.Stop())
}

// addresses returns a table of where the cluster's parts are.
func addresses(cluster *embedded.Cluster, kubeconfig string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(part, address string) { fmt.Fprintf(table, "  %s\t%s\n", part, view.Clean(address)) }
	row("API server", cluster.RESTConfig().Host)
	row("Kubeconfig", kubeconfig)
	row("Artifacts", cluster.ArtifactURL()+" (S3; its key is in the Secret default/"+local.StoreSecret+")")
	for _, replica := range cluster.FirstReplicas() {
		row(replica.Name(), "http://"+replica.HTTPAddress()+"/metrics (also /healthz and /readyz)")
	}
	row("Logs", filepath.Join(cluster.Dir(), "logs"))
	_ = table.Flush() // A Builder takes any write.
	return text.String()
}
