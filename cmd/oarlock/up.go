package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/deploy/local"
)

const upBanner = `The cluster is ready, with %s. In another shell:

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
				Options: local.Options{Dir: dir, Durable: true, ImageDir: images.dir}, Replicas: int(replicas), ArgoVersion: string(argoVersion),
			})
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the `folder` that keeps the cluster's state")
	replicas.register(command)
	argoVersion.register(command)
	images.register(command)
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
		fmt.Fprintf(command.OutOrStdout(), upBanner,
			countOf(options.Replicas, "replica"), view.ShellWord(kubeconfig), imagesFlag{options.ImageDir}.caveat(), view.Clean(cluster.Dir()))
		err = cluster.Supervise(ctx, func(text string) { fmt.Fprintln(command.ErrOrStderr(), view.Clean(text)) })
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, cluster.Stop())
}
