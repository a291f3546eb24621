package rules

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheRepositoryKeepsItsRules(t *testing.T) {
	files := parse(t, os.DirFS("../.."))
	for _, l := range layers {
		if !slices.ContainsFunc(files, func(f source) bool { return f.dir == l.dir() }) {
			t.Errorf("the rules name a package %s, which does not exist", l.name)
		}
	}
	for _, fault := range faults(files) {
		t.Error(fault)
	}
}

func TestTwoPackagesCannotShareAName(t *testing.T) {
	same := &fstest.MapFile{Data: []byte("package queue")}
	got := layoutFaults(parse(t, fstest.MapFS{"bench/queue/a.go": same, "cmd/queue/a.go": same}))
	if want := "bench/queue and cmd/queue are both called queue"; !slices.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachRuleCatchesABadSample(t *testing.T) {
	const engine = "controller/internal/engine/a.go"
	for _, sample := range []struct{ file, code, want string }{
		{"cmd/oarlock/a_test.go", `import "github.com/argoproj/argo-workflows/v4/util"`, "nothing may import Argo"},
		{"shard/a.go", `import "oarlock.dev/oarlock/controller/api"`, "shard may not import controller"},
		{"controller/a.go", `import "oarlock.dev/oarlock/cmd/internal/tree"`, "controller may not import cmd"},
		{"controller/internal/language/plan/a.go", `import "oarlock.dev/oarlock/controller/internal/engine"`, "plan comes before engine"},
		{"controller/a.go", `import "oarlock.dev/oarlock/controller/internal/inpod/driver"`, "only oarlock-io links"},
		{"controller/a.go", `import "oarlock.dev/oarlock/controller/internal/inpod/kubectl"`, "only oarlock-io links kubectl"},
		{"cmd/oarlock/a.go", `import "k8s.io/kubectl/pkg/cmd/apply"`, "only oarlock-io links kubectl"},
		{engine, `import "oarlock.dev/oarlock/telemetry"`, "engine is pure"},
		{engine, `import "k8s.io/client-go/rest"`, "engine is pure"},
		{"controller/a.go", `import "k8s.io/client-go/kubernetes/scheme"`, "uses internal/kubeclient"},
		{engine, `import "os"; var _ = os.Getenv("A")`, "imports os"},
		{engine, `import clock "time"; var _ = clock.Now`, "uses clock.Now"},
		{engine, `import "math/rand/v2"; var _ = rand.IntN(2)`, "uses rand.IntN"},
		{engine, `import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"; var _ = metav1.Now()`, "uses metav1.Now"},
		{"controller/internal/reconciler/a.go", `func f() { go f() }`, "reconciler starts no goroutine"},
		{"controller/internal/store/a.go", `func f() { go f() }`, "store starts no goroutine"},
		{"controller/a.go", `import "oarlock.dev/oarlock/controller/internal/inpod/exechelper"`, "none of the code that runs in pods"},
		{"controller/a.go", `import "oarlock.dev/oarlock/controller/internal/clustertest"`, "only tests start a cluster"},
		{"controller/a.go", `import "oarlock.dev/oarlock/controller/internal/engine/walk"`, "through package engine"},
		{"controller/internal/reconciler/fence/a.go", `import "oarlock.dev/oarlock/controller/internal/store"`, "reconciler/fence is pure"},
		{"controller/a.go", `var _ = n.Message == "done"`, "ask package statustext"},
		{"controller/a.go", `var _ = strings.HasPrefix(wf.Status.Message, "Waiting")`, "ask package statustext"},
		{"controller/a.go", "type big int\n" + strings.Repeat("func (big) _() {}\n", maxMethods+1), "big has 61 methods"},
		{"controller/internal/new/a.go", ``, "not among the layers"},
		{"controller/executor/a.go", `import "github.com/spf13/cobra"`, "only the standard library"},
		{"controller/executor/a.go", `import ("os"; "golang.org/x/sys/unix")`, ""},
		{engine, `import "math/rand/v2"; var _ = rand.New(rand.NewPCG(1, 2)).IntN(2)`, ""},
	} {
		found := faults(parse(t, fstest.MapFS{
			"cmd/oarlock-exec/main.go": {Data: []byte(`package main; import "oarlock.dev/oarlock/controller/executor"`)},
			sample.file:                {Data: []byte("package a; " + sample.code)},
		}))
		if got := strings.Join(found, "\n"); !strings.Contains(got, sample.want) || sample.want == "" && got != "" {
			t.Errorf("%s with %s: got %q, want %q", sample.file, sample.code, got, sample.want)
		}
	}
}

func faults(files []source) []string {
	found := slices.Concat(helperFaults(files), layoutFaults(files), methodFaults(files))
	for _, f := range files {
		for _, imported := range f.imports() {
			if why := importFault(f, imported.path); why != "" {
				found = append(found, fmt.Sprintf("%s imports %s: %s", f.path, imported.path, why))
			}
		}
		found = slices.Concat(found, callFaults(f), messageFaults(f))
	}
	return found
}

type source struct {
	path, dir string
	test      bool
	syntax    *ast.File
}

type imported struct{ name, path string }

func (f source) imports() (all []imported) {
	for _, spec := range f.syntax.Imports {
		i := imported{path: strings.Trim(spec.Path.Value, "\"`")}
		i.name = path.Base(strings.TrimSuffix(i.path, "/v2"))
		if spec.Name != nil {
			i.name = spec.Name.Name
		}
		all = append(all, i)
	}
	return all
}

// parse reads every Go file, whatever its build constraints.
func parse(t *testing.T, tree fs.FS) (files []source) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), name, text, 0)
		files = append(files, source{name, path.Dir(name), strings.HasSuffix(name, "_test.go"), syntax})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
