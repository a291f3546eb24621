package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

// apart is a cluster with no node and, once it is started, one replica. It is for what would break the other tests' own clients.
type apart struct {
	*local.Cluster
	t        *testing.T
	kube     kubernetes.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	replica  *local.Replica
}

func newApart(t *testing.T) *apart {
	if !cluster.Embedded() {
		t.Skip("this needs a cluster of its own")
	}
	t.Parallel()
	c, err := local.Start(t.Context(), local.Options{BinDir: rig.InRepository("bin"), NoNode: true})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, c.Stop()) })
	config := c.RESTConfig()
	config.QPS = -1
	return &apart{Cluster: c, t: t, kube: kubernetes.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config), metadata: metadata.NewForConfigOrDie(config)}
}

func (a *apart) start(options local.ReplicaOptions) {
	var err error
	a.replica, err = a.StartReplica(a.t.Context(), options)
	rig.Check(a.t, err)
	rig.Check(a.t, a.WaitReady(a.t.Context()))
}

func (a *apart) log() []byte {
	text, err := os.ReadFile(a.replica.LogPath())
	rig.Check(a.t, err)
	return text
}

// create makes an object from its other fields, as JSON. Marks are more of its metadata, after a comma.
func (a *apart) create(namespace, kind, name, marks, fields string) {
	a.t.Helper()
	body := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q %s}, %s}`, api.APIVersion, kind, name, marks, fields)
	rig.Check(a.t, a.kube.CoreV1().RESTClient().Post().AbsPath("/apis", api.APIVersion, "namespaces", namespace, strings.ToLower(kind)+"s").
		SetHeader("Content-Type", "application/json").Body(body).Do(a.t.Context()).Error())
}

func (a *apart) workflows(namespace string) dynamic.ResourceInterface {
	return a.dynamic.Resource(client.Resource("workflows")).Namespace(namespace)
}

// awaitEnd returns a workflow's phase and message. It reads the whole of it only once.
func (a *apart) awaitEnd(namespace, name string) (api.Phase, string) {
	a.t.Helper()
	rig.Await(a.t, "the end of "+name, func() bool {
		list, err := a.metadata.Resource(client.Resource("workflows")).Namespace(namespace).List(a.t.Context(),
			metav1.ListOptions{LabelSelector: api.LabelCompleted, FieldSelector: "metadata.name=" + name})
		rig.Check(a.t, err)
		return len(list.Items) > 0
	})
	wf, err := a.workflows(namespace).Get(a.t.Context(), name, metav1.GetOptions{})
	rig.Check(a.t, err)
	message, _, _ := unstructured.NestedString(wf.Object, "status", "message")
	return api.Phase(wf.GetLabels()[api.LabelPhase]), message
}

func (a *apart) page(path string) []byte {
	response, err := http.Get("http://" + a.replica.HTTPAddress() + path)
	rig.Check(a.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Check(a.t, err)
	return text
}

func (a *apart) createSecret(namespace, name string, kind corev1.SecretType, data map[string]string) {
	_, err := a.kube.CoreV1().Secrets(namespace).Create(a.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: kind, StringData: data}, metav1.CreateOptions{})
	rig.Check(a.t, err)
}
