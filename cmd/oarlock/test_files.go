package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/controller/offline"
)

// testSuffix ends the name of a file that --init writes, before its extension.
const testSuffix = "_test"

// A testFile holds tests, or was meant to.
type testFile struct {
	name string
	// beside are the objects in it that are no tests.
	tests, beside []manifest.Document
	problems      manifest.Problems
}

// otherToolsTests matches the files of helm-unittest and promtool, whose names end as ours do.
var otherToolsTests = regexp.MustCompile(`(?m)^tests:`)

// isMeantAsTest reports whether a file has the name of a test's, and holds nothing that explains that name.
func isMeantAsTest(path string, text []byte, docs []manifest.Document) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, filepath.Ext(path)), testSuffix) && !otherToolsTests.Match(text) &&
		!slices.ContainsFunc(docs, func(d manifest.Document) bool { return d.Kind != "" && d.APIVersion != "" })
}

// findTests reads the files and folders. In a folder it passes over other files, even those that are no YAML, as a chart's
// templates are not.
func findTests(stdin io.Reader, paths []string) (files []testFile) {
	in := readFiles(func(name string, r io.Reader) ([]manifest.Document, manifest.Problems) {
		var text bytes.Buffer
		docs, problems := manifest.Read(name, io.TeeReader(r, &text))
		file := testFile{name: name, problems: problems}
		for _, d := range docs {
			if offline.IsTest(d) {
				file.tests = append(file.tests, d)
			} else {
				file.beside = append(file.beside, d)
			}
		}
		named := name == "stdin" || slices.Contains(paths, name) || isMeantAsTest(name, text.Bytes(), docs)
		if named && file.tests == nil && !problems.Failed() {
			file.problems = manifest.Problems{{File: name, Line: 1, Column: 1, Cause: "it holds no test; --init writes one for a workflow"}}
		}
		if named || file.tests != nil || bytes.Contains(text.Bytes(), []byte("oarlock.dev/v1")) {
			files = append(files, file)
		}
		// What is left for readFiles to report is then only the paths that cannot be read.
		return []manifest.Document{{Kind: "File"}}, nil
	}, stdin, paths...)
	for _, p := range in.problems {
		files = append(files, testFile{name: p.File, problems: manifest.Problems{p}})
	}
	return files
}

// writeFirstTests writes a test file beside each file, and replaces none.
func writeFirstTests(command *cobra.Command, paths []string, argoVersion string) error {
	if len(paths) == 0 {
		return badInput(errors.New("--init needs the file of a workflow, a CronWorkflow or a template"))
	}
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err == nil && info.IsDir() {
			return badInput(fmt.Errorf("--init takes files, and %s is none", path))
		}
		own := readFiles(manifest.ReadLeniently, nil, filepath.Clean(path))
		if err := checkProblems(command.ErrOrStderr(), own.problems); err != nil {
			return err
		}
		near := slices.DeleteFunc(readFiles(manifest.ReadLeniently, nil, filepath.Dir(path)).docs, func(d manifest.Document) bool {
			return filepath.Clean(d.File) == filepath.Clean(path)
		})
		text, problems := offline.FirstTests(own.docs, near, argoVersion)
		if err := checkProblems(command.ErrOrStderr(), problems); err != nil {
			return err
		}
		if text == nil {
			return badInput(fmt.Errorf("%s holds no Workflow, CronWorkflow or template", path))
		}
		target := strings.TrimSuffix(path, filepath.Ext(path)) + testSuffix + ".yaml"
		if err := createFile(target, append([]byte(firstTestHeader), text...)); err != nil {
			return badInput(err)
		}
		fmt.Fprintln(command.OutOrStdout(), "Wrote", view.Clean(target))
	}
	return nil
}

const firstTestHeader = `# This expects what happens when every step succeeds, with a placeholder for each output.
# To say what a step does instead, add to the spec:
#
#   steps:
#     - {template: NAME, exitCode: 1}
#     - {name: STEP, result: '["a", "b"]', outputs: {NAME: VALUE}, duration: 10m}
`

func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, and is left as it is", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
