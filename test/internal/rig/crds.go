package rig

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// ReplaceCRDs puts Argo's own CRDs, from a folder of its manifests, in place of Oarlock's.
func (c *Cluster) ReplaceCRDs(t *testing.T, folder string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, "argoproj.io_*.yaml"))
	Check(t, err)
	if len(files) == 0 {
		t.Fatalf("%s has no file argoproj.io_*.yaml", folder)
	}
	crds := c.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for _, file := range files {
		text, err := os.ReadFile(file)
		Check(t, err)
		var theirs unstructured.Unstructured
		Check(t, yaml.Unmarshal(text, &theirs))
		installed, err := crds.Get(t.Context(), theirs.GetName(), metav1.GetOptions{})
		Check(t, err)
		installed.Object["spec"] = theirs.Object["spec"]
		_, err = crds.Update(t.Context(), installed, metav1.UpdateOptions{})
		Check(t, err)
	}
}
