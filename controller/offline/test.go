package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/testrun"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/manifest"
)

// IsTest reports whether a document is meant to be a test, even if its apiVersion or kind is wrong. Other tools have a
// kind Test too.
func IsTest(d manifest.Document) bool {
	if strings.HasPrefix(d.APIVersion, "oarlock") || manifest.Nearest(d.APIVersion, slices.Values([]string{testspec.APIVersion})) != "" {
		return true
	}
	var test struct{ Spec struct{ Files, Expect any } }
	return strings.EqualFold(d.Kind, testspec.Kind) && (d.APIVersion == "" || strings.HasPrefix(d.APIVersion, api.Group) ||
		json.Unmarshal(d.JSON, &test) == nil && test.Spec.Files != nil && test.Spec.Expect != nil)
}

// A Tester runs tests. It reads each set of files once, so make another to see changes.
type Tester struct {
	// Read returns the documents in some files and folders.
	Read func(paths ...string) ([]manifest.Document, manifest.Problems)
	// ArgoVersion is for the tests that name none.
	ArgoVersion string
	// Missing, if not nil, is told of each file that a test names and that is not there.
	Missing func(path string)

	sources  map[string]loaded
	coverage catalog.Coverage
}

type loaded struct {
	sources  *testrun.Sources
	problems manifest.Problems
}

// A TestResult is what came of a test.
type TestResult struct {
	// Problems is empty if the test has passed. BadInput says that they are faults of the test or its files, and not of
	// what the workflow did.
	Problems manifest.Problems
	BadInput bool
	// Workflows are as they ended, and Now is the virtual time of that.
	Workflows []*api.Workflow
	Now       time.Time
	// Snapshot, if not empty, is for the caller to compare with the one that it has stored.
	Snapshot string
}

// Run runs a test. beside are the other objects in its file.
func (t *Tester) Run(doc manifest.Document, beside []manifest.Document) TestResult {
	test, problems := testrun.Parse(doc)
	var sources *testrun.Sources
	if problems == nil {
		sources, problems = t.load(test, doc.File, beside)
	}
	if problems != nil {
		return TestResult{Problems: problems, BadInput: true}
	}
	return TestResult(sources.Run(test, testrun.Options{ArgoVersion: t.ArgoVersion, Coverage: &t.coverage}))
}

func (t *Tester) load(test *testrun.Test, file string, beside []manifest.Document) (_ *testrun.Sources, problems manifest.Problems) {
	var paths []string
	for i, written := range test.Spec.Files {
		found, err := t.expand(filepath.Dir(file), written)
		if paths = append(paths, found...); err != nil {
			problems = append(problems, test.Problem(fmt.Sprintf("spec.files[%d]", i), err.Error()))
		}
	}
	if problems != nil {
		return nil, problems
	}
	key := strings.Join(paths, "\x00")
	if len(beside) > 0 {
		key += "\x00\x00" + file
	}
	l, known := t.sources[key]
	if !known {
		var docs []manifest.Document
		if docs, l.problems = t.Read(paths...); !l.problems.Failed() {
			docs = slices.DeleteFunc(docs, func(d manifest.Document) bool {
				return len(beside) > 0 && filepath.Clean(d.File) == filepath.Clean(file)
			})
			l.sources, l.problems = testrun.NewSources(append(docs, beside...))
		}
		if t.sources == nil {
			t.sources = map[string]loaded{}
		}
		t.sources[key] = l
	}
	return l.sources, l.problems
}

// expand returns the paths that an entry of spec.files stands for.
func (t *Tester) expand(folder, written string) ([]string, error) {
	path := written
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, written)
	}
	// A file named - is not standard input.
	if path == "-" {
		path = "./-"
	}
	info, err := os.Stat(path)
	switch {
	case written == "":
		return nil, errors.New("the name is empty")
	case err == nil && !info.IsDir() && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file or a folder", path)
	case errors.Is(err, fs.ErrNotExist):
		if t.Missing != nil {
			t.Missing(path)
		}
		if found, _ := filepath.Glob(path); found != nil {
			return found, nil
		}
		return nil, fmt.Errorf("there is no file %s", path)
	}
	return []string{path}, err
}

// Coverage returns a line that sums up what the tests have reached so far, and a warning for each template, branch and
// handler in their files that none has.
func (t *Tester) Coverage() (summary string, missed manifest.Problems) {
	tallies, missed := t.coverage.Report()
	var parts []string
	for _, tally := range tallies {
		parts = append(parts, fmt.Sprintf("%d of %d %s", tally.Reached, tally.Total, tally.Kind))
	}
	return strings.Join(parts, ", "), missed
}

// FirstTests returns, as YAML, a test that passes for each thing that a file holds to run. They are to be stored in the
// file's folder. near are the documents of other files, among which it looks for shared templates.
func FirstTests(own, near []manifest.Document, argoVersion string) ([]byte, manifest.Problems) {
	tests, problems := testrun.FirstTests(own, near, argoVersion)
	if len(tests) == 0 {
		return nil, problems
	}
	for _, test := range tests {
		for i, file := range test.Spec.Files {
			if relative, err := filepath.Rel(filepath.Dir(own[0].File), file); err == nil {
				test.Spec.Files[i] = filepath.ToSlash(relative)
			}
		}
	}
	text, err := testspec.ToYAML(tests)
	if err != nil {
		return nil, manifest.Problems{own[0].Problem("", err.Error())}
	}
	return text, nil
}
