package main

import (
	"context"
	"fmt"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/cmd/internal/compare"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
)

func newDiffCommand() *cobra.Command {
	var find findFlags
	var output outputFlag
	var all bool
	command := &cobra.Command{
		Use:   "diff [BEFORE] AFTER",
		Short: "Say how two runs differ, and what accounts for the extra time",
		Long: "Compare the parameters, images, templates and times of two runs. Each is NAME, NAMESPACE/NAME or @latest.\n" +
			"One run is compared with the last one before it that succeeded, of the same CronWorkflow or template.",
		Example: "  oarlock diff @latest\n  oarlock diff nightly-1767139200 nightly-1767225600",
		Args:    cobra.MaximumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			args, err := find.orLatest(args)
			if err != nil {
				return err
			}
			finder, err := find.open(command)
			if err != nil {
				return err
			}
			defer finder.Close()
			before, after, err := finder.pair(command.Context(), args)
			if err != nil {
				return err
			}
			out, now := command.OutOrStdout(), time.Now()
			report := compare.Runs(
				compare.Side{Run: breakdownOf(before, now), Pods: podsOf(before)}, compare.Side{Run: breakdownOf(after, now), Pods: podsOf(after)})
			if output.json {
				return printJSON(out, report)
			}
			return printSheet(out, view.NewTheme(lipgloss.NewRenderer(out)).Diff(report, all, widthOf(out)))
		},
	}
	find.register(command)
	output.register(command)
	command.Flags().BoolVar(&all, "all", false, "show every difference, however many or small")
	return command
}

// pair returns the two runs that are named, or the one and the last good run before it.
func (f *finder) pair(ctx context.Context, args []string) (before, after *controller.Found, err error) {
	if after, err = f.one(ctx, args[len(args)-1]); err != nil {
		return nil, nil, err
	}
	if len(args) > 1 {
		before, err = f.one(ctx, args[0])
	} else if before, err = f.LastGood(ctx, after); apierrors.IsNotFound(err) {
		err = badInput(fmt.Errorf("%w\nName the run to compare it with: oarlock diff BEFORE %s", err, view.ShellWord(after.Workflow.Namespace+"/"+after.Workflow.Name)))
	}
	return before, after, err
}
