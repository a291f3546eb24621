package manifest

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// lintShared lints the YAML files below a folder of ../shared, which lies beside the
// repository. Their names start from that folder.
func lintShared(t *testing.T, folder string) (files fs.FS, problems Problems) {
	t.Helper()
	root := filepath.Join("..", "..", "..", "shared", folder)
	if _, err := os.Stat(root); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("the public test files are missing: %v", err)
	}
	files = os.DirFS(root)
	var docs []Document
	err := fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".yaml" {
			return err
		}
		text, err := fs.ReadFile(files, name)
		found, failed := Read(name, bytes.NewReader(text))
		docs, problems = append(docs, found...), append(problems, failed...)
		if want, err := yaml.YAMLToJSON(text); err == nil && len(found) > 0 && string(want) != "null" && !sameJSON(found[0].JSON, want) {
			t.Errorf("%s is not read as kubectl reads it", name)
		}
		return err
	})
	if err != nil || len(docs) == 0 {
		t.Fatalf("%d documents, error %v", len(docs), err)
	}
	return files, append(problems, Lint(docs, Options{})...)
}

func TestCorpusIsRefusedOnlyWhereArgoRefusesIt(t *testing.T) {
	files, problems := lintShared(t, "corpus")
	list, err := fs.ReadFile(files, "argo-outcomes/refused.txt")
	if err != nil {
		t.Fatal(err)
	}
	// The last has a duplicate key. Argo's lint passes over it among other files, and refuses it alone.
	refusedByArgo := append(strings.Fields(string(list)), "argo-examples/k8s-patch-json-workflow.yaml")
	refused := map[string]bool{}
	for _, p := range problems {
		if p.Warning {
			continue
		}
		if refused[p.File] = true; !slices.Contains(refusedByArgo, p.File) {
			t.Error(p)
		}
	}
	for _, name := range refusedByArgo {
		if !refused[name] {
			t.Errorf("%s is accepted, though Argo refuses it", name)
		}
	}
}

func TestCasesAreAccepted(t *testing.T) {
	_, problems := lintShared(t, "cases")
	for _, p := range problems {
		if !p.Warning {
			t.Error(p)
		}
	}
}
