// Command oarlock runs, checks and inspects Argo workflows. See docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// Exit codes. Scripts rely on them.
const (
	exitFailed      = 1
	exitBadInput    = 2
	exitTimeout     = 3
	exitInterrupted = 130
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

// badInput marks an error as the user's to fix. With nil, the command has already said why.
func badInput(cause error) error { return &exitError{code: exitBadInput, cause: cause} }

// commands are the subcommands' constructors.
var commands = []func() *cobra.Command{newLintCommand, newManifestsCommand, newShardsCommand}

func main() {
	os.Exit(execute(context.Background(), newRoot()))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "oarlock",
		Short:         "Run, check and inspect Argo workflows",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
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
		fmt.Fprintln(root.ErrOrStderr(), "oarlock:", exit.cause)
	}
	return exit.code
}
