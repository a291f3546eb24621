package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/internal/install"
)

func newDrainCommand() *cobra.Command {
	var undo bool
	command := &cobra.Command{
		Use:   "drain REPLICA",
		Short: "Move a replica's shards to the others, and leave it running",
		Long: `Drain has a replica hand its shards over and take no more, until --undo. The replica keeps running, and is not ready.
A replica that is only to be stopped needs no drain: it hands its shards over on SIGTERM.`,
		Args: cobra.ExactArgs(1),
	}
	command.Flags().BoolVar(&undo, "undo", false, "let the replica take shards again")
	new(installationFlags).run(command, 2*time.Minute, func(ctx context.Context, in *installation, args []string) error {
		if undo {
			return undrain(ctx, in, args[0])
		}
		return drain(ctx, in, args[0])
	})
	return command
}

func drain(ctx context.Context, in *installation, name string) error {
	owners, err := install.Owners(ctx, in.client, in.namespace)
	if err != nil {
		return err
	}
	if _, err = install.ChangeDesiredState(ctx, in.client, in.namespace, func(orders *install.DesiredState) error {
		known := slices.Contains(orders.Drained, name) || slices.ContainsFunc(owners, func(o install.Owner) bool { return o.Replica == name })
		orders.Drained = append(orders.Drained, name)
		switch {
		case orders.Release != install.Working:
			return mustWork(orders)
		case !known || name == "":
			return badInput(fmt.Errorf("no shard's owner is called %q; `oarlock shards` lists them", name))
		case !slices.ContainsFunc(owners, func(o install.Owner) bool { return o.Replica != "" && !slices.Contains(orders.Drained, o.Replica) }):
			return badInput(fmt.Errorf("no replica but %q is working; start another first", name))
		}
		return nil
	}); err != nil {
		return err
	}
	if owners, err = in.awaitOwners(ctx, func(o install.Owner) bool { return o.Replica != "" && o.Replica != name }); err != nil {
		return err
	}
	return in.conclude(owners, "%q owns no shard.", name)
}

func undrain(ctx context.Context, in *installation, name string) error {
	orders, err := install.ChangeDesiredState(ctx, in.client, in.namespace, func(orders *install.DesiredState) error {
		if !slices.Contains(orders.Drained, name) {
			return badInput(fmt.Errorf("%q is not among the drained replicas, %q", name, orders.Drained))
		}
		orders.Drained = slices.DeleteFunc(orders.Drained, func(drained string) bool { return drained == name })
		return nil
	})
	if err != nil {
		return err
	}
	return in.conclude(orders, "%q may take shards again.", name)
}
