package schema

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const repository = "../../../.."

var update = flag.Bool("update", false, "rewrite the generated files")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, generate := range map[string]func(fs.FS) ([]byte, error){"workflow.json": Workflow, "test.json": Test} {
		want, err := generate(os.DirFS(repository))
		must(t, err)
		file := filepath.Join(repository, "schemas", name)
		if *update {
			must(t, os.WriteFile(file, want, 0o644))
		}
		if got, _ := os.ReadFile(file); !bytes.Equal(got, want) {
			t.Errorf("schemas/%s is out of date: run `make manifests`", name)
		}
	}
}

func TestATypeThatDecodesItselfIsNotGuessedAt(t *testing.T) {
	g := newGenerator(os.DirFS(repository))
	if _, err := g.file("", "", nil, g.of(reflect.TypeFor[[]*time.Time]())); err == nil {
		t.Error("there is no error")
	}
}

// validator compiles a schema, which also checks it against draft 7.
func validator(t *testing.T, generate func(fs.FS) ([]byte, error)) func(document []byte) error {
	data, err := generate(os.DirFS(repository))
	must(t, err)
	tree, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	must(t, compiler.AddResource("schema.json", tree))
	compiled, err := compiler.Compile("schema.json")
	must(t, err)
	return func(document []byte) error {
		tree, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
		if err != nil {
			return err
		}
		return compiled.Validate(tree)
	}
}
