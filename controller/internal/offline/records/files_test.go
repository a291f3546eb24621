package records

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
)

func workflow(name string) string {
	return fmt.Sprintf(`{"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": {"entrypoint": "main"},
		"metadata": {"name": %[1]q, "uid": %[1]q, "namespace": "team-%[1]s", "labels": {"is": %[1]q}},
		"status": {"phase": "Succeeded", "finishedAt": "2030-01-01T00:00:00Z", "nodes": {%[1]q: {"id": %[1]q, "message": "- x\n---\nitems:"}}}}`, name)
}

func podOf(name string) string {
	return fmt.Sprintf(`{"kind": "Pod", "metadata": {"name": "p", "ownerReferences": [{"kind": "Workflow", "uid": %q}]}, "spec": {}}`, name)
}

func list(items ...string) string {
	return `{"apiVersion": "v1", "items": [` + strings.Join(items, ",") + `], "kind": "List"}`
}

func asYAML(text string) string {
	data, _ := yaml.JSONToYAML([]byte(text))
	return string(data)
}

// read returns NAME/NODES/PODS for each record in some files, or the error.
func read(filter Filter, texts map[string]string) string {
	if filter.Selector == nil {
		filter.Selector = labels.Everything()
	}
	var got []string
	files, err := OpenFiles(slices.Sorted(maps.Keys(texts)), func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(texts[name])), nil
	})
	if err == nil {
		err = files.Each(filter, func(r Record) {
			got = append(got, fmt.Sprintf("%s/%d/%d", r.Workflow.Name, len(r.Workflow.Status.Nodes), len(r.Pods)))
			if r.Damage != nil {
				got = append(got, r.Damage.Error())
			}
		})
	}
	if err != nil {
		return err.Error()
	}
	return strings.Join(got, " ")
}

func TestFilesAsToolsWriteThem(t *testing.T) {
	a, b, pod := workflow("a"), workflow("b"), podOf("a")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list(a, b, pod))
	noKind := strings.NewReplacer(`"kind": "Workflow", "spec"`, `"spec"`)
	packed := `"compressedNodes": "` + api.CompressNodes([]byte(`{"a": {"id": "a"}}`)) + `", "unread"`
	for name, text := range map[string]string{
		"a List":              list(a, b, pod),
		"pods first":          list(pod, a, b),
		"an array":            "[" + noKind.Replace(a+","+b) + "," + pod + "]",
		"one after another":   a + "\n" + pod + "\n" + b,
		"a YAML List":         asYAML(list(a, b, pod)),
		"a YAML array":        asYAML("[" + noKind.Replace(a+","+b) + "," + pod + "]"),
		"YAML documents":      "---\n" + asYAML(a) + "---\n# nothing\n---\n" + asYAML(b) + "---\n" + asYAML(pod),
		"CRLF and a BOM":      "\ufeff" + strings.ReplaceAll(asYAML(list(a, b, pod)), "\n", "\r\n"),
		"UTF-16":              utf16,
		"compressed nodes":    list(strings.Replace(a, `"nodes"`, packed, 1), b, pod),
		"other kinds besides": list(a, `{"kind": "Secret"}`, b, pod, "null") + `{"items": null}`,
	} {
		if got := read(Filter{}, map[string]string{"f": text}); got != "a/1/1 b/1/0" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	if got := read(Filter{}, map[string]string{"1": list(a, b), "2": list(pod, podOf("gone"))}); got != "a/1/1 b/1/0" {
		t.Errorf("pods in a later file: got %s", got)
	}
}

func TestLongYAMLIsReadInPieces(t *testing.T) {
	var items, want []string
	for i := range 3 * pieceSize / len(workflow("w")) {
		items, want = append(items, workflow(fmt.Sprint("w", i))), append(want, fmt.Sprintf("w%d/1/0", i))
	}
	var documents strings.Builder
	for _, item := range items {
		documents.WriteString(asYAML(item) + "---\n")
	}
	for name, text := range map[string]string{
		"a List": asYAML(list(items...)), "an array": asYAML("[" + strings.Join(items, ",") + "]"), "documents": documents.String(),
	} {
		if got := read(Filter{}, map[string]string{"f": text}); got != strings.Join(want, " ") {
			t.Errorf("%s: got %.200s", name, got)
		}
		line := fmt.Sprintf("f:%d:", strings.Count(text, "\n")+2)
		if got := read(Filter{}, map[string]string{"f": text + "---\n{[a]: b}\n"}); !strings.HasPrefix(got, line) {
			t.Errorf("%s: want an error at %s, got %.200s", name, line, got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	whole := list(workflow("a"), workflow("b"))
	for text, want := range map[string]string{
		whole[:len(whole)/2+50]: "unexpected EOF",
		whole[:len(whole)-1]:    "unexpected EOF",
		`{"items": 3}`:          "items is not a list",
		"just words":            "f:1: expected an object",
		"a: [":                  "f:",
		strings.Replace(whole, `"id": "b"`, `"id": "c"`, 1):    `b/1/0 status.nodes["b"] is not a node with that ID`,
		strings.Replace(whole, `"Succeeded"`, `["a list"]`, 1): "status.phase",
	} {
		if got := read(Filter{}, map[string]string{"f": text}); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestFilter(t *testing.T) {
	texts := map[string]string{"f": list(workflow("a"), strings.Replace(workflow("b"), "2030", "2031", 1))}
	for _, filter := range []Filter{
		{Namespace: "team-b"}, {Name: "b"}, {Selector: labels.SelectorFromSet(labels.Set{"is": "b"})}, {Since: time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC)},
	} {
		if got := read(filter, texts); got != "b/1/0" {
			t.Errorf("%+v: got %s", filter, got)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(list(workflow("a"), podOf("a")))
	f.Add(asYAML(list(workflow("a"), podOf("a"))))
	f.Fuzz(func(_ *testing.T, text string) { read(Filter{}, map[string]string{"f": text}) })
}
