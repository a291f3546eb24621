package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/bench"
)

const benchGCPercent = 800

func newBenchCommand() *cobra.Command {
	var f benchFlags
	command := &cobra.Command{
		Use:   "bench SCENARIO|FILE...",
		Short: "Measure Oarlock under load, and Argo on the same work",
		Long: `Bench gives real controller processes work, on a real API server, and measures them from outside.
Each row gets a fresh embedded cluster, or with --kubeconfig a new namespace in yours. Pods are
finished without being run. The scenarios, each with default sizes of its own, are:

` + bench.Scenarios() + `
In place of a scenario, name the files of a Workflow of your own and of what it needs.
The exit code is 1 if Oarlock ran a step twice, took a node back, or left work stuck or failed.`,
		Example: `  oarlock bench burst --peer ./workflow-controller --runs 3 --html burst.html
  oarlock bench fanout --steps 1000,4000 --rows oarlock -o json
  oarlock bench my-workflow.yaml --workflows 200 --rate 5`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	f.register(command)
	return command
}

func (f *benchFlags) run(command *cobra.Command, args []string) error {
	options, err := f.options(command, args)
	if err != nil {
		return err
	}
	// The harness shares the processor with what it measures, so it collects garbage rarely. Its heap is small.
	debug.SetGCPercent(benchGCPercent)
	ctx, stop := stoppable(command.Context())
	defer stop(nil)
	progress := newBenchProgress(command.ErrOrStderr())
	options.Progress = progress.show
	result, err := bench.Run(ctx, options)
	progress.clear()
	if result != nil {
		out := &guardedWriter{out: command.OutOrStdout(), ctx: ctx, stop: stop}
		err = errors.Join(err, f.print(out, result), f.save(result), bench.Verdict(result))
	}
	return interrupted(ctx, err)
}

func (f *benchFlags) print(out io.Writer, result *bench.Report) error {
	if f.output.json {
		return printJSON(out, result)
	}
	return result.WriteTable(out)
}

func (f *benchFlags) save(result *bench.Report) error {
	if f.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := result.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(f.html, page.Bytes(), 0o644)
}

// interrupted returns the exit code of the signal that stopped the run, if one did. It keeps the rest of the error's
// message, which may say that a namespace was left behind.
func interrupted(ctx context.Context, err error) error {
	signal, ok := errors.AsType[*exitError](context.Cause(ctx))
	if !ok || err == nil {
		return err
	}
	if _, more, _ := strings.Cut(err.Error(), "\n"); more != "" {
		return &exitError{code: signal.code, cause: errors.New(more)}
	}
	return signal
}
