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
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/internal/install"
)

func newShardsCommand() *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
	command := &cobra.Command{
		Use:   "shards",
		Short: "Show each shard's owner and epoch",
		Long:  "Show each shard's owner and epoch. -n is the installation's namespace, \"oarlock\" by default.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config, _, err := cluster.load()
			if err != nil {
				return err
			}
			client, err := kubernetes.NewForConfig(config)
			if err != nil {
				return badInput(err)
			}
			owners, err := install.Owners(command.Context(), client, cmp.Or(cluster.namespace, install.DefaultNamespace))
			if err != nil {
				return err
			}
			if output.json {
				return printJSON(command.OutOrStdout(), owners)
			}
			return printOwners(command.OutOrStdout(), owners, time.Now())
		},
	}
	cluster.register(command)
	output.register(command)
	return command
}

func printOwners(out io.Writer, owners []install.Owner, now time.Time) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "SHARD\tOWNER\tEPOCH\tAGE")
	for _, owner := range owners {
		// Quoting keeps control characters in a name off the terminal.
		quoted := strconv.Quote(cmp.Or(owner.Replica, "<none>"))
		age := "-"
		if !owner.Since.IsZero() {
			age = duration.HumanDuration(now.Sub(owner.Since))
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\n", owner.Shard, quoted[1:len(quoted)-1], owner.Epoch, age)
	}
	return table.Flush()
}
