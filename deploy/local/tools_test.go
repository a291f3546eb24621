//go:build linux

package local_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// With toolVariable set, the test executable is one of these programs, so that tests need none but a shell from the host.
const toolVariable = "OARLOCK_TEST_TOOL"

var tools = map[string]func(args []string) error{
	"serve": func([]string) error {
		return http.ListenAndServe(":80", http.FileServer(http.Dir("/tmp")))
	},
	"get": func(args []string) error {
		response, err := http.Get(args[0])
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(os.Stdout, response.Body)
		return err
	},
	"report": func(args []string) error {
		config, err := rest.InClusterConfig()
		if err != nil {
			return err
		}
		results := dynamic.NewForConfigOrDie(config).Resource(argoResource("workflowtaskresults")).Namespace(args[0])
		if _, err := results.Create(context.Background(), argoObject("WorkflowTaskResult"), metav1.CreateOptions{}); err != nil {
			return err
		}
		_, err = results.List(context.Background(), metav1.ListOptions{})
		fmt.Println(err)
		return nil
	},
	"hold": holdCluster,
}

func argoResource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: name}
}

func argoObject(kind string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": map[string]any{"generateName": "test-"}, "spec": map[string]any{},
	}}
}

func executable(t testing.TB) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

// withTool is the spec of a pod whose script can run a tool as /tool. More fields of its container may follow.
func withTool(t testing.TB, tool, script, more string) string {
	return fmt.Sprintf(`{volumes: [{name: tool, hostPath: {path: %q}}], containers: [{name: main, command: [sh, -ec, %q],
		env: [{name: %s, value: %s}], volumeMounts: [{name: tool, mountPath: /tool, readOnly: true}], %s}]}`,
		executable(t), script, toolVariable, tool, more)
}
