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
		Long: `Drain tells a replica to hand its shards over and to take no more, until you run drain --undo. The replica keeps
running, but is not ready. You need not drain a replica before you stop it: it hands its shards over on SIGTERM.`,
		Args: cobra.ExactArgs(1),
	}
	command.Flags().BoolVar(&undo, "undo", false, "let the replica take shards again")
	new(installationFlags).bind(command, 2*time.Minute, func(ctx context.Context, in *installation, args []string) error {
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
	if _, err = install.ChangeDesiredState(ctx, in.client, in.namespace, func(desired *install.DesiredState) error {
		ownsShard := slices.ContainsFunc(owners, func(o install.Owner) bool { return o.Replica == name })
		known := ownsShard || slices.Contains(desired.Drained, name)
		desired.Drained = append(desired.Drained, name)
		staysAtWork := func(o install.Owner) bool { return o.Replica != "" && !slices.Contains(desired.Drained, o.Replica) }
		switch {
		case desired.Release != install.Working:
			return refuseIfHandedBack(desired)
		case !known || name == "":
			return badInput(fmt.Errorf("no shard's owner is called %q; `oarlock shards` lists them", name))
		case !slices.ContainsFunc(owners, staysAtWork):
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
	desired, err := install.ChangeDesiredState(ctx, in.client, in.namespace, func(desired *install.DesiredState) error {
		if !slices.Contains(desired.Drained, name) {
			return badInput(fmt.Errorf("%q is not among the drained replicas, %q", name, desired.Drained))
		}
		desired.Drained = slices.DeleteFunc(desired.Drained, func(drained string) bool { return drained == name })
		return nil
	})
	if err != nil {
		return err
	}
	return in.conclude(desired, "%q may take shards again.", name)
}
