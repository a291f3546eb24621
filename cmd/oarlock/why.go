package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/shard"
)

// ownedExplanation adds the replica that holds the workflow's shard.
type ownedExplanation struct {
	controller.Explanation
	// Replica is empty if the shard has no owner, and absent if the caller may not read who has.
	Replica *string `json:"replica,omitempty"`
	// Argo says that the workflow is Argo's to run, and so has no shard.
	Argo bool `json:"argo,omitempty"`
}

func newWhyCommand() *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
	var everywhere bool
	var installation string
	command := &cobra.Command{
		Use:   "why [WORKFLOW]",
		Short: "Say what a workflow, or every unfinished one, waits on",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			name := strings.Join(args, "")
			if everywhere && name != "" {
				return badInput(errors.New("-A is for all workflows; for one, give its namespace with -n"))
			}
			config, namespace, err := cluster.load()
			if err != nil {
				return err
			}
			if everywhere {
				namespace = ""
			}
			config.Timeout = readTimeout
			explanations, err := controller.Explain(command.Context(), config, namespace, name)
			if apierrors.IsNotFound(err) && name != "" {
				return badInput(fmt.Errorf("namespace %s has no workflow %q", namespace, name))
			}
			if err != nil {
				return err
			}
			owners, moves := readInstallation(command.Context(), config, installation)
			owned := withOwners(explanations, owners)
			for i := range owned {
				moves.addTo(&owned[i])
			}
			if output.json {
				return printJSON(command.OutOrStdout(), owned)
			}
			return printWhy(command.OutOrStdout(), owned)
		},
	}
	cluster.register(command)
	output.register(command)
	command.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "look in every namespace")
	command.Flags().StringVar(&installation, "oarlock-namespace", install.DefaultNamespace, "the `namespace` that Oarlock is installed in")
	return command
}

// readInstallation returns nothing on any error, because a workflow's user often has no permissions in Oarlock's namespace.
func readInstallation(ctx context.Context, config *rest.Config, namespace string) ([]install.Owner, moves) {
	client, err := kubeclient.New(config, nil)
	if err != nil {
		return nil, moves{}
	}
	owners, _ := install.Owners(ctx, client, namespace)
	return owners, readMoves(ctx, client, namespace)
}

func withOwners(explanations []controller.Explanation, owners []install.Owner) []ownedExplanation {
	owned := make([]ownedExplanation, len(explanations))
	for i, e := range explanations {
		owned[i].Explanation = e
		if len(owners) > 0 {
			owner := owners[shard.Of(e.UID, len(owners))]
			owned[i].Shard, owned[i].Replica = strconv.Itoa(owner.Shard), &owner.Replica
		}
	}
	return owned
}

func (e ownedExplanation) owner() string {
	switch {
	case e.Argo:
		return "under Argo's controller"
	case e.Replica != nil && *e.Replica != "":
		return fmt.Sprintf("on %s, shard %s", *e.Replica, e.Shard)
	case e.Replica != nil:
		return fmt.Sprintf("on shard %s, which has no owner", e.Shard)
	case e.Shard != "":
		return fmt.Sprintf("on shard %s, last written by %s", e.Shard, e.LastWriter)
	}
	return "on no shard yet"
}

func printWhy(out io.Writer, explanations []ownedExplanation) error {
	theme := view.NewTheme(lipgloss.NewRenderer(out))
	var paragraphs []string
	for _, e := range explanations {
		paragraphs = append(paragraphs, strings.Join(theme.Why(e.Explanation, e.owner(), time.Now()), "\n"))
	}
	return printParagraphs(out, paragraphs, "No workflow is waiting.")
}
