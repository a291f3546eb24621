package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/findings"
	"oarlock.dev/oarlock/cmd/internal/testreport"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/controller/offline"
)

type testFlags struct {
	argoVersion                              argoVersionFlag
	pattern, junit, output                   string
	update, watch, coverage, verbose, create bool
}

func newTestCommand() *cobra.Command {
	var f testFlags
	command := &cobra.Command{
		Use:   "test [FILE|DIR]... | --init FILE",
		Short: "Test workflows in a moment, with no cluster",
		Long: `Test runs the tests in the files and folders, or else in the present folder. A test says what a
workflow's steps do, and how the workflow must come out. The controller's own engine decides it,
on a virtual clock. No container runs.

The exit code is 0 if all pass, 1 if one fails, and 2 for bad input.`,
		Example: `  oarlock test --init pipeline.yaml
  oarlock test workflows/ --coverage --junit report.xml`,
		RunE: f.run,
	}
	f.argoVersion.register(command)
	flags := command.Flags()
	flags.StringVar(&f.pattern, "run", "", "run only the tests whose names match this `regexp`")
	flags.StringVar(&f.junit, "junit", "", "also write the results to this `file`, as JUnit XML")
	flags.StringVarP(&f.output, "output", "o", "", "with github, also print each problem as an annotation for GitHub Actions")
	flags.BoolVar(&f.update, "update", false, "rewrite the snapshots that have changed")
	flags.BoolVar(&f.watch, "watch", false, "run again whenever a file changes")
	flags.BoolVar(&f.coverage, "coverage", false, "list the templates, branches and handlers that no test reached")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show the trees of the tests that pass too")
	flags.BoolVar(&f.create, "init", false, "write a first test beside each FILE, as NAME_test.yaml")
	for _, other := range []string{"run", "junit", "output", "update", "watch", "coverage"} {
		command.MarkFlagsMutuallyExclusive("init", other)
	}
	return command
}

func (f *testFlags) run(command *cobra.Command, paths []string) error {
	if f.create {
		return writeFirstTests(command, paths, string(f.argoVersion))
	}
	chosen, err := regexp.Compile(f.pattern)
	if err != nil {
		return badInput(fmt.Errorf("--run: %w", err))
	}
	if f.output != "" && f.output != "github" {
		return badInput(fmt.Errorf("-o %q: the only format is github; see also --junit", f.output))
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	once := func(note func(paths ...string)) error {
		note(paths...)
		tester := &offline.Tester{ArgoVersion: string(f.argoVersion), Read: func(paths ...string) ([]manifest.Document, manifest.Problems) {
			note(paths...)
			in := readFiles(manifest.ReadLeniently, nil, paths...)
			return in.docs, in.problems
		}}
		tester.Missing = func(path string) { note(path) }
		return f.report(command.OutOrStdout(), tester, f.runTests(tester, findTests(command.InOrStdin(), paths), chosen))
	}
	if f.watch {
		return watchFiles(command, once)
	}
	return once(func(...string) {})
}

func (f *testFlags) runTests(tester *offline.Tester, files []testFile, chosen *regexp.Regexp) (cases []testreport.Case) {
	for _, file := range files {
		if file.problems.Failed() {
			cases = append(cases, testreport.Case{File: file.name, TestResult: offline.TestResult{Problems: file.problems, BadInput: true}})
			continue
		}
		named := map[string]bool{}
		for _, doc := range file.tests {
			if !chosen.MatchString(doc.Name) {
				continue
			}
			began := time.Now()
			c := testreport.Case{File: file.name, Name: doc.Name, TestResult: tester.Run(doc, file.beside)}
			if named[doc.Name] && !c.BadInput {
				c.TestResult = offline.TestResult{Problems: manifest.Problems{doc.Problem("metadata.name", "another test in the file has this name")}, BadInput: true}
			}
			if err := c.CheckSnapshot(f.update); err != nil {
				c.Problems = append(c.Problems, doc.Problem("spec.expect.snapshot", err.Error()))
			}
			if c.Passed() && !f.verbose {
				c.Workflows = nil
			}
			named[doc.Name], c.Took = true, time.Since(began)
			cases = append(cases, c)
		}
	}
	return cases
}

func (f *testFlags) report(out io.Writer, tester *offline.Tester, cases []testreport.Case) error {
	if len(cases) == 0 && f.pattern != "" {
		return badInput(fmt.Errorf("no test's name matches %q", f.pattern))
	} else if len(cases) == 0 {
		return badInput(errors.New("found no test; oarlock test --init FILE writes a first one"))
	}
	var text strings.Builder
	var problems manifest.Problems
	theme := view.NewTheme(lipgloss.NewRenderer(out))
	for _, c := range cases {
		c.Print(&text, theme, f.verbose)
		problems = append(problems, c.Problems...)
	}
	if f.coverage {
		summary, missed := tester.Coverage()
		_ = checkProblems(&text, missed)
		fmt.Fprintln(&text, "Reached", summary)
		problems = append(problems, missed...)
	}
	totals := testreport.Sum(cases)
	fmt.Fprintln(&text, totals)

	var err error
	if f.output == "github" {
		fmt.Fprint(out, findings.Inert(text.String()))
		err = findings.Here().WriteGitHub(out, problems)
	} else {
		_, err = fmt.Fprint(out, text.String())
	}
	if f.junit != "" && err == nil {
		var report bytes.Buffer
		if err := errors.Join(testreport.WriteJUnit(&report, cases), os.WriteFile(f.junit, report.Bytes(), 0o644)); err != nil {
			return badInput(fmt.Errorf("--junit: %w", err))
		}
	}
	switch {
	case totals.Bad > 0:
		return badInput(err)
	case totals.Failed > 0:
		return &exitError{code: exitFailed, cause: err}
	}
	return err
}
