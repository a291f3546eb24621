package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"oarlock.dev/oarlock/cmd/internal/replayreport"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/offline"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/locate"
)

type replayFlags struct {
	cluster     clusterFlags
	output      outputFlag
	argoVersion argoVersionFlag
	settings    settingsFlags
	replayer    offline.Replayer

	inCluster, archived, asTest bool
	since                       time.Duration
	allow                       []string
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay FILE|DIR|-... | --cluster | --archive",
		Short: "Say whether Oarlock would have run finished workflows as they ran",
		Long: `Replay gives Oarlock's engine the recorded result of each step of some finished workflows, and
compares the nodes, inputs, outputs and phases with the record, and the pods where they still
exist. It only reads, and runs no container.

The exit code is 0 if all come out as recorded, 1 if not, and 2 for bad input.`,
		Example: `  oarlock replay --cluster --argo-version 3.7 --since 720h
  kubectl get workflow train-x7k2p -o json | oarlock replay - --as-test > train_test.yaml`,
		Args: f.check,
		RunE: f.run,
	}
	f.cluster.register(command)
	f.output.register(command)
	f.argoVersion.register(command)
	flags := command.Flags()
	flags.Lookup("namespace").Usage = namespaceUsage + " (default: all)"
	flags.BoolVar(&f.inCluster, "cluster", false, "replay a cluster's finished workflows, in place of files")
	flags.BoolVar(&f.archived, "archive", false, "replay the workflows in a cluster's archive, in place of files")
	flags.StringVar(&f.replayer.Database, "database", "", databaseUsage)
	f.settings.register(command)
	addAllNamespaces(command)
	flags.StringVarP(&f.replayer.Selector, "selector", "l", "", "replay only the workflows with these `labels`")
	flags.StringVar(&f.replayer.Name, "name", "", "replay only the workflow of this `name`")
	flags.DurationVar(&f.since, "since", 0, "replay only the workflows that finished within this long, such as 720h")
	flags.StringSliceVar(&f.allow, "allow", nil, "exit with 0 despite these `results`: listed, not-judged")
	flags.BoolVar(&f.asTest, "as-test", false, "print one workflow's run as a test for oarlock test")
	command.MarkFlagsMutuallyExclusive("as-test", "output")
	command.MarkFlagsMutuallyExclusive("cluster", "archive")
	return command
}

func (f *replayFlags) check(_ *cobra.Command, paths []string) error {
	for _, result := range f.allow {
		if result != string(replayreport.Listed) && result != string(replayreport.NotJudged) {
			return fmt.Errorf("--allow takes %s and %s, not %q", replayreport.Listed, replayreport.NotJudged, result)
		}
	}
	switch _, err := labels.Parse(f.replayer.Selector); {
	case err != nil:
		return fmt.Errorf("--selector: %w", err)
	case f.since < 0:
		return errors.New("--since is negative")
	case (len(paths) > 0) == (f.inCluster || f.archived):
		return errors.New("give files, or else --cluster or --archive")
	}
	return nil
}

func (f *replayFlags) run(command *cobra.Command, paths []string) error {
	if f.asTest {
		return f.printTest(command, paths)
	}
	var report replayreport.Report
	out := command.OutOrStdout()
	err := f.each(command, paths, func(r offline.Record) {
		verdict := r.Replay()
		if report.Add(verdict); f.output.json {
			fmt.Fprintln(out, replayreport.JSONLine(verdict))
		}
	})
	if report.Total() > 0 && !f.output.json {
		report.Print(out)
	}
	if err != nil {
		return err
	}
	for result, count := range report.Counts {
		if count > 0 && result != replayreport.Same && !slices.Contains(f.allow, string(result)) {
			return &exitError{code: exitFailed}
		}
	}
	return nil
}

func (f *replayFlags) printTest(command *cobra.Command, paths []string) error {
	var text []byte
	var failure error
	var result replayreport.Result
	found := 0
	err := f.each(command, paths, func(r offline.Record) {
		if found++; found == 1 {
			text, failure = r.AsTest(string(f.argoVersion))
			result = replayreport.ResultOf(r.Replay())
		}
	})
	switch {
	case err != nil:
		return err
	case found > 1:
		return badInput(fmt.Errorf("--as-test takes one workflow, and there are %d; choose one with --name", found))
	case failure != nil:
		return badInput(failure)
	case result != replayreport.Same:
		warn(command, fmt.Sprintf("the test expects what was recorded, and may fail: the workflow's replay is %s", result))
	}
	_, err = command.OutOrStdout().Write(text)
	return err
}

func warn(command *cobra.Command, text string) {
	fmt.Fprintln(command.ErrOrStderr(), "oarlock: warning:", view.Clean(text))
}

// each visits the workflows that the command line chooses. It fails if there is none.
func (f *replayFlags) each(command *cobra.Command, paths []string, visit func(offline.Record)) (err error) {
	replayer, found := f.replayer, false
	replayer.ArgoVersion, replayer.Namespace = string(f.argoVersion), f.cluster.namespace
	replayer.Warn = func(text string) { warn(command, text) }
	if f.since > 0 {
		replayer.Since = time.Now().Add(-f.since)
	}
	chosen := func(r offline.Record) {
		found = true
		visit(r)
	}
	replayer.ArgoNamespace, replayer.ConfigMap = cmp.Or(f.settings.argo.Namespace, locate.DefaultArgoNamespace), f.settings.argo.ConfigMap
	if len(paths) > 0 {
		if err := replayFiles(replayer, command.InOrStdin(), paths, chosen); err != nil {
			return badInput(err)
		}
	} else if err := f.replayCluster(command.Context(), replayer, chosen); err != nil {
		return err
	}
	if !found {
		return badInput(errors.New("found no finished workflow to replay"))
	}
	return nil
}

// replayCluster visits the workflows of a cluster or its archive, with the settings that it finds there.
func (f *replayFlags) replayCluster(ctx context.Context, replayer offline.Replayer, visit func(offline.Record)) error {
	config, argo, err := f.settings.findArgo(ctx, &f.cluster, f.argoVersion)
	if err != nil {
		return err
	}
	replayer.ArgoNamespace, replayer.ArgoVersion = argo.Namespace, argo.Version
	// A ConfigMap that is named has to be read, and one of the usual name may be missing.
	if argo.ConfigMap != install.ArgoConfigMap {
		replayer.ConfigMap = argo.ConfigMap
	}
	if err := replayer.Cluster(ctx, config, f.archived, visit); err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	return nil
}

// replayFiles visits the workflows in files, folders and pipes.
func replayFiles(replayer offline.Replayer, stdin io.Reader, paths []string, visit func(offline.Record)) (err error) {
	var names []string
	copies := map[string]*os.File{}
	for _, path := range paths {
		switch info, statErr := os.Stat(path); {
		case path != "-" && statErr == nil && info.IsDir():
			walkManifests(path, func(path string, walkErr error) { names, err = append(names, path), errors.Join(err, walkErr) })
		case path != "-" && (statErr != nil || info.Mode().IsRegular()):
			names = append(names, path)
		default:
			if names = append(names, path); copies[path] == nil {
				copies[path], err = copyOfPipe(stdin, path)
				defer copies[path].Close()
			}
		}
		if err != nil {
			return err
		}
	}
	return replayer.Files(names, func(name string) (io.ReadCloser, error) {
		if file := copies[name]; file != nil {
			return io.NopCloser(io.NewSectionReader(file, 0, math.MaxInt64)), nil
		}
		return os.Open(name)
	}, visit)
}

// copyOfPipe returns a file with no name that holds what a pipe gave, since that is read more than once and may be large.
func copyOfPipe(pipe io.Reader, path string) (*os.File, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		pipe = file
	}
	file, err := os.CreateTemp("", "oarlock-replay-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // It stays readable while it is open.
	_, err = io.Copy(file, pipe)
	return file, err
}
