package offline

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/manifest"
)

func TestEveryExampleHasATestThatPasses(t *testing.T) {
	files, _ := filepath.Glob("../../examples/*.yaml")
	if len(files) == 0 {
		t.Fatal("there is no example")
	}
	tester := &Tester{Read: readPaths}
	for _, file := range files {
		if strings.HasSuffix(file, "_test.yaml") {
			continue
		}
		name := strings.TrimSuffix(file, ".yaml") + "_test.yaml"
		text, err := os.ReadFile(name)
		results := runFile(tester, name, string(text))
		if len(results) == 0 {
			t.Errorf("%s has no test: %v", file, err)
		}
		for _, r := range results {
			for _, p := range r.Problems {
				t.Error(p)
			}
		}
	}
	if _, missed := tester.Coverage(); missed != nil {
		t.Error(missed)
	}
}

// tryFirstTests runs what FirstTests has returned for a file.
func tryFirstTests(t *testing.T, own []manifest.Document, text []byte, problems manifest.Problems) {
	t.Helper()
	results := runFile(&Tester{Read: readPaths}, own[0].File+"_test", string(text))
	for _, r := range results {
		problems = append(problems, r.Problems...)
	}
	if problems != nil || results == nil {
		t.Errorf("%s: %d tests, and %v", own[0].File, len(results), problems)
	}
}

func TestTheFirstTestOfAProductionPipelineReachesItsEnd(t *testing.T) {
	own, _ := readPaths("../../cmd/oarlock/testdata/training.yaml")
	text, problems := FirstTests(own, nil, "")
	tryFirstTests(t, own, text, problems)
	for _, want := range []string{"phase: Succeeded", "publish: Succeeded", "trainings: \"1\"", "2030-01-01T00:03:00Z"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("it lacks %q:\n%s", want, text)
		}
	}
}

func TestAFirstTestGivesAParameterThatIsReadAndNotDeclared(t *testing.T) {
	own, _ := manifest.Read("w.yaml", strings.NewReader(workflowOf("", `{name: main, container: {image: "{{workflow.parameters.who}}", command: [c]}}`)))
	if text, problems := FirstTests(own, nil, ""); !strings.Contains(string(text), "who:") || !strings.Contains(string(text), "phase: Succeeded") {
		t.Errorf("%v\n%s", problems, text)
	}
}

func TestTheFirstTestsOfOtherPeoplesWorkflowsPass(t *testing.T) {
	var paths []string
	for _, folder := range []string{"../../../shared/corpus", "../../../shared/cases"} {
		if err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if filepath.Ext(path) == ".yaml" {
				paths = append(paths, path)
			}
			return err
		}); err != nil {
			t.Skipf("this needs ../shared: %v", err)
		}
	}
	byFolder := map[string][]manifest.Document{}
	for _, path := range paths {
		docs, _ := readPaths(path)
		byFolder[filepath.Dir(path)] = append(byFolder[filepath.Dir(path)], docs...)
	}
	tried, succeed := 0, 0
	for _, path := range paths {
		own, problems := readPaths(path)
		if problems.Failed() || !slices.ContainsFunc(own, manifest.Document.IsArgo) {
			continue
		}
		near := slices.DeleteFunc(slices.Clone(byFolder[filepath.Dir(path)]), func(d manifest.Document) bool {
			return d.File == path || !strings.HasSuffix(d.Kind, "Template")
		})
		text, problems := FirstTests(own, near, "")
		refuses := func(p manifest.Problem) bool { return p.File == path && !p.Warning }
		if problems != nil && slices.ContainsFunc(manifest.Lint(slices.Concat(near, own), manifest.Options{}), refuses) {
			t.Log("lint refuses it too:", problems[0])
			continue
		}
		tryFirstTests(t, own, text, problems)
		if tried++; !strings.Contains(strings.ReplaceAll(string(text), "phase: Succeeded", ""), " phase: ") {
			succeed++
		} else {
			t.Log("it does not expect success:", path)
		}
	}
	if t.Logf("%d of %d files, of which %d expect success", tried, len(paths), succeed); succeed < len(paths)*3/4 {
		t.Error("too few expect success")
	}
}
