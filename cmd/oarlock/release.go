package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

func newReleaseCommand() *cobra.Command {
	f := installationFlags{cleansUp: true}
	var undo bool
	var gracePeriod time.Duration
	var scope install.Scope
	var argoNamespace string
	command := &cobra.Command{
		Use:   "release",
		Short: "Hand every workflow back to Argo, leaving no finalizer or gate",
		Long: `Release hands every workflow back, so that Argo's controller can carry on with it. The replicas stay idle until you
run release --undo.

After any adopt or return, no workflow pauses: new ones go to Argo at once, and Oarlock finishes those that it has begun.
Otherwise the replicas start no more pods, and release waits for the running ones to end.

It is safe to interrupt and to run again, and works with no replica running.`,
	}
	flags := command.Flags()
	flags.BoolVar(&undo, "undo", false, "let the replicas work again")
	flags.DurationVar(&gracePeriod, "grace-period", 0,
		"after this long, hand back the pods that have no outputs while they still run (default: wait for every pod)")
	addDeprecatedName(flags, "patience", "grace-period")
	flags.BoolVar(&f.gone, "uninstalled", false, "clean up after an installation whose namespace is gone")
	flags.StringVar(&scope.Namespace, "managed-namespace", "", "with --uninstalled, the only `namespace` that it served")
	flags.StringVar(&scope.InstanceID, "instance-id", "", "with --uninstalled, the instanceID that it had")
	flags.Var((*namespaceFlag)(&argoNamespace), "argo-namespace", argoNamespaceUsage+", with --uninstalled, if it had adopted namespaces")
	hasGracePeriod := func() bool { return flags.Changed("grace-period") || flags.Changed("patience") }
	command.Args = cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
		switch {
		case undo && (f.gone || hasGracePeriod()):
			return errors.New("--undo goes with neither --uninstalled nor --grace-period")
		case !undo && !f.gone && (scope != install.Scope{} || argoNamespace != ""):
			return errors.New("--argo-namespace, --managed-namespace and --instance-id go with --uninstalled")
		}
		return nil
	})
	f.bind(command, 0, func(ctx context.Context, in *installation, _ []string) error {
		if undo {
			return undoRelease(ctx, in)
		}
		options := controller.ReleaseOptions{Namespace: in.namespace, Report: func(progress string) { fmt.Fprintln(in.log, progress) }}
		if f.gone {
			if argoNamespace != "" {
				scope.Split = install.SplitOf(argoNamespace, scope.InstanceID)
			}
			options.Remit = &scope
		}
		if hasGracePeriod() {
			options.Patience = &gracePeriod
		}
		if err := readyArgoForRelease(ctx, in); err != nil {
			return err
		}
		released, err := controller.Release(ctx, in.config, options)
		if errors.Is(err, controller.ErrNoInstallation) {
			return badInput(fmt.Errorf("%w: give its namespace with --oarlock-namespace, or --uninstalled if that is gone", err))
		} else if err != nil {
			return err
		}
		return in.conclude(released, "Handed back %s and %s.", countOf(released.Workflows, "workflow"), countOf(released.Pods, "pod"))
	})
	return command
}

// readyArgoForRelease starts Argo's controller if namespaces are split with it, so that it can take the new workflows.
func readyArgoForRelease(ctx context.Context, in *installation) error {
	switch m := readMoves(ctx, in.client, in.namespace); {
	case m.Shards == 0 || m.Release != install.Working:
	case m.state == nil:
		fmt.Fprintln(in.log, "Workflows pause until their pods have ended. `oarlock return --all` goes back without a pause.")
	case !m.state.Sides.All(split.Argo):
		if err := readyArgo(ctx, in, m, true); err != nil && ctx.Err() == nil {
			fmt.Fprintln(in.log, "Argo's controller may not be ready:", view.Clean(err.Error()))
		}
	}
	return ctx.Err()
}

func undoRelease(ctx context.Context, in *installation) error {
	desired, err := install.ChangeDesiredState(ctx, in.client, in.namespace, func(desired *install.DesiredState) error {
		desired.Release = install.Working
		return nil
	})
	if err != nil {
		return err
	}
	if desired.Split != "" {
		return in.conclude(desired, "The replicas adopt their namespaces again.")
	}
	return in.conclude(desired, "The replicas work again as soon as Argo's controller is stopped, and they hold its leader Lease.")
}
