package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
)

func newReleaseCommand() *cobra.Command {
	var undo, uninstalled bool
	var patience time.Duration
	var remit install.Scope
	command := &cobra.Command{
		Use:   "release",
		Short: "Hand every workflow back to Argo, leaving no finalizer or gate",
		Long: `Release has the replicas start no more pods, waits for Oarlock's running pods to end, and then hands all
workflows back, for Argo's controller to carry on with. The replicas stay idle until --undo.

It is safe to interrupt and to run again, and works with no replica running.`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.BoolVar(&undo, "undo", false, "have the replicas work again, once Argo's controller has stopped")
	flags.DurationVar(&patience, "patience", 0, "after this long, hand back running the pods that have no outputs (default: wait for all)")
	flags.BoolVar(&uninstalled, "uninstalled", false, "clean up after an installation whose namespace is gone")
	flags.StringVar(&remit.Namespace, "managed-namespace", "", "with --uninstalled, the only `namespace` that it served")
	flags.StringVar(&remit.InstanceID, "instance-id", "", "with --uninstalled, the instanceID that it had")
	new(installationFlags).run(command, 0, func(ctx context.Context, in *installation, _ []string) error {
		options := controller.ReleaseOptions{Namespace: in.namespace, Report: func(progress string) { fmt.Fprintln(in.log, progress) }}
		switch {
		case undo && (uninstalled || flags.Changed("patience")):
			return badInput(errors.New("--undo goes with neither --uninstalled nor --patience"))
		case undo:
			return undoRelease(ctx, in)
		case uninstalled:
			options.Remit = &remit
		case remit != install.Scope{}:
			return badInput(errors.New("--managed-namespace and --instance-id go with --uninstalled"))
		}
		if flags.Changed("patience") {
			options.Patience = &patience
		}
		released, err := controller.Release(ctx, in.config, options)
		if errors.Is(err, controller.ErrNoInstallation) {
			return badInput(fmt.Errorf("%w: give its namespace with -n, or --uninstalled if that is gone", err))
		} else if err != nil {
			return err
		}
		return in.conclude(released, "Handed back %s and %s.", countOf(released.Workflows, "workflow"), countOf(released.Pods, "pod"))
	})
	return command
}

func undoRelease(ctx context.Context, in *installation) error {
	orders, err := install.ChangeDesiredState(ctx, in.client, in.namespace, func(orders *install.DesiredState) error {
		orders.Release = install.Working
		return nil
	})
	if err != nil {
		return err
	}
	return in.conclude(orders, "The replicas work again as soon as they hold Argo's leader Lease.")
}
