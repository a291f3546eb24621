// Command oarlock runs, checks and inspects Argo workflows. See docs/reference/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
)

// Exit codes. Scripts rely on them, and on a signal giving 128 plus its number.
const (
	exitFailed   = 1
	exitBadInput = 2
	exitTimeout  = 3
)

// exitError ends the program with a code. Its cause, if any, is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// badInput marks an error as one that the user must fix. Pass nil if the command has already printed the reason.
func badInput(cause error) error { return &exitError{code: exitBadInput, cause: cause} }

func main() {
	local.Init()
	// client-go's log would garble the live view, and only repeats the errors that it returns.
	klog.SetLogger(logr.Discard())
	os.Exit(execute(context.Background(), newRoot()))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "oarlock",
		Short:         "Run, check and inspect Argo workflows",
		Version:       install.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newRunCommand(), newUpCommand(), newLintCommand(), newDoctorCommand(), newWhyCommand(), newShardsCommand(), newLocksCommand(),
		newManifestsCommand(), newReshardCommand(), newDrainCommand(), newRotateCommand(), newReleaseCommand(), newBenchCommand(),
		newAdoptCommand(), newReturnCommand(), newSchemaCommand(), newTestCommand(), newReplayCommand(),
		newTimelineCommand(), newDiffCommand(),
	)
	return root
}

// execute runs a command line and returns its exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Whatever cobra refuses before a command starts is a mistake in the command line.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	switch {
	case !started:
		exit = &exitError{code: exitBadInput, cause: fmt.Errorf("%w\nSee '%s --help'", err, command.CommandPath())}
	case !ok:
		exit = &exitError{code: exitFailed, cause: err}
	}
	if exit.cause != nil {
		fmt.Fprintln(root.ErrOrStderr(), "oarlock:", view.CleanLines(exit.cause.Error()))
	}
	return exit.code
}
