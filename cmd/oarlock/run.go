package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/cmd/internal/submission"
	"oarlock.dev/oarlock/controller/manifest"
)

type runFlags struct {
	cluster       clusterFlags
	output        outputFlag
	replicas      replicasFlag
	argoVersion   argoVersionFlag
	parameters    []string
	parameterFile string
	from          string
	entrypoint    string
	stubs         []string
	timeout       time.Duration
	trace         string
	artifacts     string
	images        imagesFlag
	mounts        mountsFlag
}

func newRunCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run FILE|-...",
		Short: "Run a workflow, and show its progress and logs",
		Long: `Run applies the objects in the files, then the one Workflow among them, and follows it to its end.
If they hold no Workflow, it runs their WorkflowTemplate, ClusterWorkflowTemplate or CronWorkflow once.

It starts a cluster of its own on this machine and removes it afterwards, unless --kubeconfig
names another. The exit code is 0 if the workflow succeeds, 1 if it fails, 2 for bad input,
3 for a time-out and 130 after Ctrl-C.`,
		Example: `  oarlock run examples/word-count.yaml -p word=row
  oarlock run templates.yaml workflow.yaml --stub 'train=echo 0.93' -o json
  oarlock run workflows/ --from cronworkflow/nightly --stub '*'`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	f.cluster.register(command)
	command.Flags().Lookup("namespace").Usage = namespaceUsage + ", for the objects that name none"
	f.output.register(command)
	f.replicas.register(command)
	f.argoVersion.register(command)
	f.images.register(command)
	f.mounts.register(command)
	flags := command.Flags()
	flags.StringArrayVarP(&f.parameters, "parameter", "p", nil, "set a workflow parameter, as `NAME=VALUE`")
	flags.StringVarP(&f.parameterFile, "parameter-file", "f", "", "a YAML or JSON `file` of parameters; -p wins over it")
	flags.StringVar(&f.from, "from", "", "the object in the files to run, as `KIND/NAME`, if there are several")
	flags.StringVar(&f.entrypoint, "entrypoint", "", "start from this `template`")
	flags.StringArrayVar(&f.stubs, "stub", nil,
		"run a shell command in place of a template, as `TEMPLATE=COMMAND`; '*' or '*=COMMAND' stubs every other pod")
	flags.DurationVar(&f.timeout, "timeout", 0, "end the workflow this long after it is submitted")
	flags.StringVar(&f.trace, "trace", "", "write the run's timeline to this `file`, as one HTML page")
	flags.StringVar(&f.artifacts, "artifacts", "", "unpack the steps' output artifacts into this `folder`")
	return command
}

func (f *runFlags) run(command *cobra.Command, paths []string) error {
	if err := f.check(command); err != nil {
		return badInput(err)
	}
	options, err := f.options()
	if err != nil {
		return badInput(err)
	}
	var remote *rest.Config
	if f.cluster.kubeconfig != "" {
		if remote, options.DefaultNamespace, err = f.cluster.load(); err != nil {
			return err
		}
		// The API server has its own limits, and a fan-out needs a request for each log.
		remote.QPS = -1
		cluster, err := submission.NewCluster(remote)
		if err != nil {
			return badInput(err)
		}
		options.Lacks = cluster.Lacks(command.Context())
	}
	in := readFiles(manifest.ReadLeniently, command.InOrStdin(), paths...)
	if err := checkProblems(command.ErrOrStderr(), in.problems); err != nil {
		return err
	}
	s, err := submission.New(in.docs, options)
	if err != nil {
		// What lint finds, such as a misspelt kind, is the likelier cause.
		if problems := manifest.Lint(in.docs, manifest.Options{Lenient: true, ArgoVersion: options.ArgoVersion}); problems.Failed() {
			_ = checkProblems(command.ErrOrStderr(), problems)
		}
		return badInput(err)
	}
	return newSession(command.Context(), f).run(s, remote)
}

func (f *runFlags) check(command *cobra.Command) error {
	if f.timeout < 0 {
		return errors.New("--timeout is negative")
	}
	if err := f.cluster.checkOptional(command); err != nil {
		return err
	}
	remote := f.cluster.kubeconfig != ""
	for _, flag := range []string{"replicas", "artifacts", "images", "mount", "argo-version"} {
		if remote && command.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for the embedded cluster, and does not go with --kubeconfig", flag)
		}
	}
	if command.Flags().Changed("artifacts") {
		if err := os.MkdirAll(f.artifacts, 0o755); err != nil {
			return fmt.Errorf("--artifacts: %w", err)
		}
	}
	if faults := validation.IsDNS1123Label(f.cluster.namespace); f.cluster.namespace != "" && len(faults) > 0 {
		return fmt.Errorf("-n %q: %s", f.cluster.namespace, faults[0])
	}
	if command.Flags().Changed("trace") {
		return checkTraceFile(f.trace)
	}
	return nil
}

func (f *runFlags) options() (submission.Options, error) {
	options := submission.Options{
		From: f.from, Namespace: f.cluster.namespace, DefaultNamespace: metav1.NamespaceDefault, Entrypoint: f.entrypoint,
		Parameters: map[string]string{}, Stubs: map[string]string{}, ArgoVersion: string(f.argoVersion),
	}
	if f.parameterFile != "" {
		file, err := os.Open(f.parameterFile)
		if err != nil {
			return options, fmt.Errorf("--parameter-file: %w", err)
		}
		defer file.Close()
		if options.Parameters, err = submission.ReadParameters(f.parameterFile, file); err != nil {
			return options, err
		}
	}
	if err := submission.SetPairs(options.Parameters, f.parameters); err != nil {
		return options, fmt.Errorf("-p: %w", err)
	}
	for i, stub := range f.stubs {
		if stub == submission.AllPods {
			f.stubs[i] += "="
		} else if _, err := os.Lstat(stub); err == nil && !strings.Contains(stub, "=") {
			return options, fmt.Errorf("--stub: %q is a file; if you typed *, put it in quotes", stub)
		}
	}
	if err := submission.SetPairs(options.Stubs, f.stubs); err != nil {
		return options, fmt.Errorf("--stub: %w", err)
	}
	return options, nil
}
