package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

func newShardsCommand() *cobra.Command {
	var cluster clusterFlags
	var settings settingsFlags
	var output outputFlag
	var watch bool
	command := &cobra.Command{
		Use:   "shards",
		Short: "Show each shard's owner and epoch",
		Long:  "Show each shard's owner and epoch. With -n, those of the installation in that namespace, or else of the one that runs its workflows.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config, home, err := cluster.load()
			if err != nil {
				return err
			}
			client, err := kubeclient.New(config, nil)
			if err != nil {
				return badInput(err)
			}
			locator, err := settings.locator(config, cluster.namespace, home)
			if err != nil {
				return err
			}
			if locator.Namespace == "" && cluster.namespace != "" && !onlyHasWorkflows(command.Context(), locator.Client, cluster.namespace) {
				locator.Namespace = cluster.namespace
			}
			namespace, err := soleInstallation(command.Context(), locator, command.ErrOrStderr())
			if err != nil {
				return err
			}
			if watch {
				return watchShards(command.Context(), config, &shardWatch{client: client, namespace: namespace}, output.json)
			}
			owners, err := install.Owners(command.Context(), client, namespace)
			if err != nil {
				return err
			}
			notes := readMoves(command.Context(), client, namespace).lines()
			if output.json {
				// The form of the JSON is fixed, so the notes go beside it.
				printLines(command.ErrOrStderr(), notes)
				return printJSON(command.OutOrStdout(), owners)
			}
			if err := printOwners(command.OutOrStdout(), owners, time.Now()); err != nil || len(notes) == 0 {
				return err
			}
			printLines(command.OutOrStdout(), append([]string{""}, notes...))
			return nil
		},
	}
	cluster.register(command)
	command.Flags().Lookup("namespace").Usage = namespaceUsage + ", or the installation's own"
	settings.registerInstallation(command)
	output.register(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing the owners, with each shard's unfinished workflows and pods")
	return command
}

const ownerHeader = "SHARD\tOWNER\tEPOCH\tAGE"

func newShardTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 3, ' ', 0) }

func printOwners(out io.Writer, owners []install.Owner, now time.Time) error {
	table := newShardTable(out)
	fmt.Fprintln(table, ownerHeader)
	for _, owner := range owners {
		fmt.Fprintln(table, ownerCells(owner, now))
	}
	return table.Flush()
}

func ownerCells(owner install.Owner, now time.Time) string {
	// Quoting keeps control characters in a name off the terminal.
	quoted := strconv.Quote(cmp.Or(owner.Replica, "<none>"))
	age := "-"
	if !owner.Since.IsZero() {
		age = duration.HumanDuration(now.Sub(owner.Since))
	}
	return fmt.Sprintf("%d\t%s\t%d\t%s", owner.Shard, quoted[1:len(quoted)-1], owner.Epoch, age)
}
