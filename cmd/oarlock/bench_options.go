package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/bench"
	"oarlock.dev/oarlock/cmd/internal/submission"
	"oarlock.dev/oarlock/controller/manifest"
)

func (f *benchFlags) options(command *cobra.Command, args []string) (o bench.Options, err error) {
	if o, err = bench.Defaults(args[0]); err != nil || args[0] == bench.FileScenario {
		if _, err := os.Stat(args[0]); args[0] != "-" && err != nil {
			return o, badInput(fmt.Errorf("%q is neither a file nor a scenario. The scenarios are:\n%s",
				args[0], strings.TrimRight(bench.Scenarios(), "\n")))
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
	if err := f.cluster.checkOptional(command); err != nil {
		return err
	}
	switch {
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
	in := readFiles(manifest.Read, command.InOrStdin(), paths...)
	if err := checkProblems(command.ErrOrStderr(), in.problems); err != nil {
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
	return s.Documents(), checkProblems(command.ErrOrStderr(), s.Lint())
}
