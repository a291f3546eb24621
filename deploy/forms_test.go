package deploy

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "rewrite the generated files")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	all, err := Options{}.documents()
	must(t, err)
	base, err := Options{Values: []Values{{"crds": false}}}.documents()
	must(t, err)
	crds := slices.DeleteFunc(all, func(document string) bool { return slices.Contains(base, document) })
	const header = "# Written by `make manifests`, from deploy/chart. Do not edit.\n"
	for file, want := range map[string]string{
		"chart/" + rulesFile:          rulesJSON(),
		"kustomize/base/oarlock.yaml": header + string(join(base)),
		"kustomize/crds/crds.yaml":    header + string(join(crds)),
	} {
		if *update {
			must(t, os.WriteFile(file, []byte(want), 0o644))
		}
		if got, _ := os.ReadFile(file); string(got) != want {
			t.Errorf("deploy/%s is out of date: run `make manifests`", file)
		}
	}
}

// tool runs a program that is on the PATH, or where .ci/run puts it.
func tool(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	path, _ := exec.LookPath(name)
	path, err := exec.LookPath(cmp.Or(path, "/opt/helm/bin/"+name))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is missing", name)
	}
	must(t, err)
	command := exec.CommandContext(t.Context(), path, args...)
	command.Stderr = t.Output()
	out, err := command.Output()
	must(t, err)
	return out
}

// byName decodes YAML documents.
func byName(t *testing.T, text []byte) map[string]Values {
	t.Helper()
	objects := map[string]Values{}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var object unstructured.Unstructured
		must(t, yaml.Unmarshal([]byte(document), &object.Object))
		if object.Object != nil {
			if group, _, _ := strings.Cut(object.GetAPIVersion(), "."); group == "flowcontrol" || group == "admissionregistration" {
				object.SetNamespace("") // Kustomize gives these one, which kubectl ignores.
			}
			objects[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = object.Object
		}
	}
	return objects
}

func rendered(t *testing.T, o Options) map[string]Values {
	t.Helper()
	text, err := Manifests(o)
	must(t, err)
	return byName(t, text)
}

func TestHelmRendersWhatTheCommandPrints(t *testing.T) {
	for name, o := range map[string]Options{
		"defaults":   {Namespace: "oarlock", Values: []Values{{}}},
		"everything": {Namespace: "no", Values: []Values{everything(t)}, Served: []string{"argoproj.io/v1alpha1/Workflow"}},
	} {
		t.Run(name, func(t *testing.T) {
			values := filepath.Join(t.TempDir(), "values.json")
			text, err := json.Marshal(o.Values[0])
			must(t, err)
			must(t, os.WriteFile(values, text, 0o600))
			args := []string{"template", "oarlock", "./chart", "--no-hooks", "--kube-version", "1.34.0", "--namespace", o.Namespace, "--values", values}
			for _, kind := range append(o.Served, crdKind) {
				args = append(args, "--api-versions", kind)
			}
			want := rendered(t, o)
			delete(want, "Namespace /"+o.Namespace)
			if diff := gocmp.Diff(want, byName(t, tool(t, "helm", args...))); diff != "" {
				t.Errorf("the command (-) and Helm (+) differ:\n%s", diff)
			}
		})
	}
}

func TestKustomizeBuildsWhatTheCommandPrints(t *testing.T) {
	if diff := gocmp.Diff(rendered(t, Options{}), byName(t, tool(t, "kubectl", "kustomize", "kustomize"))); diff != "" {
		t.Errorf("the command (-) and Kustomize (+) differ:\n%s", diff)
	}
}

func TestAnOverlayChangesEveryUseOfTheImageAndNamespace(t *testing.T) {
	overlay := t.TempDir()
	must(t, os.CopyFS(filepath.Join(overlay, "base"), os.DirFS("kustomize/base")))
	must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		[]byte("{resources: [base], namespace: team, images: [{name: oarlock, newName: example.com/oarlock, newTag: v2}]}"), 0o600))
	// What is named after the namespace keeps its name.
	got := strings.ReplaceAll(string(tool(t, "kubectl", "kustomize", overlay)), "oarlock-controller-oarlock", "oarlock-controller-team")
	want := rendered(t, Options{Namespace: "team", Values: []Values{{"crds": false, "image": "example.com/oarlock:v2"}}})
	if diff := gocmp.Diff(want, byName(t, []byte(got))); diff != "" {
		t.Errorf("the command (-) and the overlay (+) differ:\n%s", diff)
	}
}
