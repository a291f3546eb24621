//go:build linux

package kubectl

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/proxy"
)

// The tests share one API server, and run in turn, as kubectl has global state.
var (
	server *local.Cluster
	admin  kubernetes.Interface
)

func TestMain(m *testing.M) {
	server = clustertest.Shared()
	config := clustertest.SharedConfig()
	config.WarningHandler = rest.NoWarnings{}
	admin = kubernetes.NewForConfigOrDie(config)
	clustertest.Run(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a namespace, and a proxy to the API server that KUBECONFIG names. A step that turns to the pod's own cluster fails the test.
type world struct {
	*testing.T
	namespace string
	proxy     *proxy.Proxy
	log       bytes.Buffer
}

func newWorld(t *testing.T) *world {
	created, err := admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "t-"}},
		metav1.CreateOptions{})
	check(t, err)
	target, err := url.Parse(server.RESTConfig().Host)
	check(t, err)
	upstream, err := rest.TransportFor(server.RESTConfig())
	check(t, err)
	w := &world{T: t, namespace: created.Name, proxy: proxy.Start(target, upstream)}
	t.Cleanup(w.proxy.Close)
	t.Setenv("KUBERC", "off")
	t.Setenv("KUBECONFIG", w.kubeconfig("current-context: c"))
	inClusterConfig = func() (*rest.Config, error) {
		t.Error("the step turned to the pod's own cluster")
		return nil, rest.ErrNotInCluster
	}
	return w
}

// kubeconfig writes one with the context "c", which is this world.
func (w *world) kubeconfig(more string) string {
	return w.file("config", fmt.Sprintf(`{apiVersion: v1, kind: Config, clusters: [{name: c, cluster: {server: %q}}],
contexts: [{name: c, context: {cluster: c, namespace: %s}}, {name: own, context: {namespace: %[2]s}}], %s}`, w.proxy.URL(), w.namespace, more))
}

func (w *world) file(name, content string) string {
	path := filepath.Join(w.TempDir(), name)
	check(w.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// step takes the fields of a job.ResourceCall, as YAML.
func (w *world) step(fields, manifest string) Step {
	s := Step{Workflow: "w", WorkflowUID: "w-uid", PodUID: "pod-uid", Dir: w.TempDir(), Log: &w.log}
	check(w.T, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &s.ResourceCall))
	s.Manifest = manifest
	return s
}

// gives runs a step that must succeed, with this as its output "o".
func (w *world) gives(want, fields, manifest string) {
	w.Helper()
	if outputs, err := Run(w.Context(), w.step(fields, manifest)); err != nil || outputs["o"] != want {
		w.Errorf("%s gives %q and %v, want %q", fields, outputs["o"], err, want)
	}
}

// fails runs a step that must fail, with this in its message.
func (w *world) fails(want, fields, manifest string) {
	w.Helper()
	if _, err := Run(w.Context(), w.step(fields, manifest)); err == nil || !strings.Contains(err.Error(), want) {
		w.Errorf("%s gives %v, want an error with %q", fields, err, want)
	}
}

func byPath(template string) string {
	return fmt.Sprintf("outputs: [{name: o, jsonPath: %q}]", template)
}
func byFilter(filter string) string { return fmt.Sprintf("outputs: [{name: o, jqFilter: %q}]", filter) }

func configMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, labels: {test: 'yes'}}\ndata: {%s}\n", name, data)
}
