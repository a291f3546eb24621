package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/controller/manifest"
)

func newLintCommand() *cobra.Command {
	var output outputFlag
	var stored lintClusterFlags
	command := &cobra.Command{
		Use:   "lint FILE|DIR|-... | --cluster",
		Short: "Check workflows without running them",
		Long: `Lint validates Workflows, CronWorkflows, WorkflowTemplates and ClusterWorkflowTemplates,
names the fields that Oarlock does not support, and warns where it differs from Argo on purpose.

Templates that a workflow refers to are looked up among the files. A folder stands for
all the .yaml, .yml and .json files below it, and - for standard input.
With --cluster it says, before a move from Argo, what there would be refused or behave differently.
The exit code is 2 if there is any error, and otherwise 0.`,
		RunE: func(command *cobra.Command, paths []string) error {
			if stored.asked {
				return stored.run(command, output.json)
			}
			in := lintInput{stdin: command.InOrStdin(), problems: manifest.Problems{}, read: map[string]bool{}}
			for _, path := range paths {
				in.add(path)
			}
			in.problems = append(in.problems, manifest.Lint(in.docs, manifest.Options{Namespace: stored.cluster.namespace})...)
			return printProblems(command.OutOrStdout(), in.problems, countOf(len(in.read), "file"), output.json)
		},
	}
	output.register(command)
	stored.register(command)
	return command
}

// printProblems fails if any is more than a warning. checked says what was looked at.
func printProblems(out io.Writer, problems manifest.Problems, checked string, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(out, problems)
	} else {
		var text strings.Builder
		warnings := 0
		for _, p := range problems {
			fmt.Fprintln(&text, p)
			if p.Warning {
				warnings++
			}
		}
		_, err = fmt.Fprintf(out, "%s%s, %s, %s\n", &text, checked, countOf(len(problems)-warnings, "error"), countOf(warnings, "warning"))
	}
	if err == nil && problems.Failed() {
		return badInput(nil)
	}
	return err
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// lintInput gathers the documents that the command line names.
type lintInput struct {
	stdin    io.Reader
	docs     []manifest.Document
	problems manifest.Problems
	read     map[string]bool
}

func (in *lintInput) fail(path string, err error) {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	in.problems = append(in.problems, manifest.Problem{File: path, Line: 1, Column: 1, Cause: err.Error()})
}

func (in *lintInput) add(path string) {
	if in.read[filepath.Clean(path)] {
		return
	}
	docs, problems := len(in.docs), len(in.problems)
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		if in.addFolder(path) > 0 {
			return
		}
	} else {
		in.docs = append(in.docs, in.readFile(path)...)
	}
	if len(in.docs) == docs && len(in.problems) == problems {
		in.fail(path, errors.New("it holds no Kubernetes object"))
	}
}

// addFolder passes over hidden folders, and over YAML that is not meant for Kubernetes.
func (in *lintInput) addFolder(root string) (files int) {
	// The separator makes the walk follow a root that is a symbolic link.
	root += string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			in.fail(path, err)
		case path != root && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return filepath.SkipDir
			}
		case isManifestFile(path):
			files++
			in.docs = append(in.docs, slices.DeleteFunc(in.readFile(path), func(d manifest.Document) bool {
				return d.Kind == "" && !strings.HasPrefix(d.APIVersion, "argoproj.io/")
			})...)
		}
		return nil
	})
	return files
}

// isManifestFile leaves out pipes and devices, which might never end.
func isManifestFile(path string) bool {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

func (in *lintInput) readFile(path string) []manifest.Document {
	if in.read[filepath.Clean(path)] {
		return nil
	}
	in.read[filepath.Clean(path)] = true
	name, r := "stdin", in.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			in.fail(path, err)
			return nil
		}
		defer file.Close()
		name, r = path, file
	}
	docs, problems := manifest.Read(name, r)
	in.problems = append(in.problems, problems...)
	return docs
}
