package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/bench"
	"oarlock.dev/oarlock/cmd/internal/submission"
	"oarlock.dev/oarlock/controller/manifest"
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
	// The harness shares the processor with what it measures, and has little to collect.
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

// interrupted gives a signal's exit code, and keeps the error only if it says more, such as that a namespace is left.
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

func (f *benchFlags) options(command *cobra.Command, args []string) (o bench.Options, err error) {
	if o, err = bench.Defaults(args[0]); err != nil || args[0] == bench.FileScenario {
		if _, err := os.Stat(args[0]); args[0] != "-" && err != nil {
			return o, badInput(fmt.Errorf("%q is neither a file nor a scenario. The scenarios are:\n%s", args[0], strings.TrimRight(bench.Scenarios(), "\n")))
		}
		o, _ = bench.Defaults(bench.FileScenario) // That one exists.
		if o.Documents, err = f.read(command, args); err != nil {
			return o, err
		}
	} else if len(args) > 1 || len(f.parameters) > 0 {
		return o, badInput(fmt.Errorf("the scenario %s takes no further argument, and no -p", args[0]))
	}
	overrideBenchOptions(command.Flags(), &o)
	if f.cluster.kubeconfig != "" {
		if o.Cluster, _, err = f.cluster.load(); err != nil {
			return o, err
		}
	}
	if err := errors.Join(f.check(command), o.Check()); err != nil {
		return o, badInput(err)
	}
	return o, nil
}

func (f *benchFlags) check(command *cobra.Command) error {
	switch remote := f.cluster.kubeconfig != ""; {
	case !remote && command.Flags().Changed("kubeconfig"):
		return errors.New("--kubeconfig is empty")
	case !remote && f.cluster.context != "":
		return errors.New("--context needs --kubeconfig")
	case f.cluster.namespace != "":
		return errors.New("-n does not apply: the harness makes a namespace of its own, and removes it")
	case f.html == "":
		return nil
	}
	if info, err := os.Stat(f.html); err == nil && info.IsDir() {
		return fmt.Errorf("--html: %s is a folder", f.html)
	}
	if _, err := os.Stat(filepath.Dir(f.html) + string(filepath.Separator)); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}

// read returns the user's Workflow and what it needs, once they have passed lint.
func (f *benchFlags) read(command *cobra.Command, paths []string) ([]manifest.Document, error) {
	in := lintInput{stdin: command.InOrStdin(), read: map[string]bool{}}
	for _, path := range paths {
		in.add(path)
	}
	if err := report(command.ErrOrStderr(), in.problems); err != nil {
		return nil, err
	}
	options := submission.Options{DefaultNamespace: metav1.NamespaceDefault, Parameters: map[string]string{}}
	if err := submission.SetPairs(options.Parameters, f.parameters); err != nil {
		return nil, badInput(fmt.Errorf("-p: %w", err))
	}
	s, err := submission.New(in.docs, options)
	if err != nil {
		return nil, badInput(err)
	}
	return s.Documents(), report(command.ErrOrStderr(), s.Lint())
}
