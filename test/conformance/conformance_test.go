package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

func TestCases(t *testing.T) {
	cases := shared(t, "cases")
	for _, file := range find(t, cases, ".yaml") {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			ns, objects := cluster.Namespace(t), read(t, filepath.Join(cases, file+".yaml"))
			wf := ns.AwaitEnd(apply(t, ns, objects))
			if difference := judge(t, wf.Workflow, "expect"); difference != "" {
				t.Error(difference)
			}
			expectTheSameOffline(t, ns, objects, wf.Workflow)
		})
	}
}

func TestRecordedOutcomes(t *testing.T) {
	if cluster.Embedded() {
		t.Skip("this needs a real kubelet: run `make conformance`")
	}
	corpus, outcomes := shared(t, "corpus"), shared(t, "corpus/argo-outcomes")
	ns := cluster.Existing(t, "default")
	for _, file := range find(t, outcomes, ".json") {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			wf := ns.For(t).AwaitEnd(apply(t, ns.For(t), read(t, filepath.Join(corpus, file+".yaml"))))
			difference := judge(t, wf.Workflow, "compare", filepath.Join(outcomes, file+".json"))
			if unexplained := excuse(t, file, difference); unexplained != "" {
				t.Error(unexplained)
			}
		})
	}
}

// apply creates the objects of a file, and returns the name of the workflow among them.
func apply(t *testing.T, ns *rig.Namespace, objects []*unstructured.Unstructured) string {
	var workflow *unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() == "Workflow" {
			workflow = object
			continue
		}
		resource := client.Resource(strings.ToLower(object.GetKind()) + "s")
		_, err := cluster.Dynamic.Resource(resource).Namespace(ns.Name).Create(t.Context(), object, metav1.CreateOptions{})
		rig.Check(t, err)
	}
	return ns.Create(workflow)
}

// judge returns the differences that the shared tool finds in a finished workflow.
func judge(t *testing.T, wf *api.Workflow, args ...string) string {
	text, err := json.Marshal(wf)
	rig.Check(t, err)
	tool := exec.CommandContext(t.Context(), shared(t, "tools/outcome"), args...)
	tool.Stdin = bytes.NewReader(text)
	differences, err := tool.CombinedOutput()
	if err != nil && len(differences) == 0 {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(differences))
}

// shared returns a path in the folder beside the repository.
func shared(t *testing.T, path string) string {
	t.Helper()
	path = rig.InRepository(filepath.Join("../shared", path))
	if _, err := os.Stat(path); err != nil {
		rig.Missing(t, path)
	}
	return path
}

// find returns the files below a folder that have an extension, without it.
func find(t *testing.T, folder, extension string) (files []string) {
	rig.Check(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, _ fs.DirEntry, err error) error {
		if name, found := strings.CutSuffix(path, extension); found {
			files = append(files, name)
		}
		return err
	}))
	if len(files) == 0 {
		t.Fatalf("%s has no %s files", folder, extension)
	}
	return files
}

func read(t *testing.T, path string) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := documents.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		rig.Check(t, err)
		if object.GetKind() != "" {
			objects = append(objects, object)
		}
	}
}
