package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/internal/install"
)

func newReshardCommand() *cobra.Command {
	var count int
	command := &cobra.Command{
		Use:   "reshard N",
		Short: "Change the number of shards",
		Long: `Reshard changes the number of shards to N, a power of two, and waits until each has an owner.
Workflows pause for a moment, and running pods carry on. No replica needs a restart.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
			if count, err = strconv.Atoi(args[0]); err != nil {
				return fmt.Errorf("the number of shards: %q is not a number", args[0])
			}
			if err := install.CheckShards(count); err != nil {
				return fmt.Errorf("the number of shards: %w", err)
			}
			return nil
		}),
	}
	new(installationFlags).bind(command, 2*time.Minute, func(ctx context.Context, in *installation, _ []string) error {
		if _, err := install.ChangeDesiredState(ctx, in.client, in.namespace, func(desired *install.DesiredState) error {
			desired.Shards = count
			return refuseIfHandedBack(desired)
		}); err != nil {
			return err
		}
		owners, err := in.awaitOwners(ctx, func(o install.Owner) bool { return o.Replica != "" && o.Scope.Shards == count })
		if err != nil {
			return err
		}
		return in.conclude(owners, "%s, each with an owner.", countOf(count, "shard"))
	})
	return command
}
