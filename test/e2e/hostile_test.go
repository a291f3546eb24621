package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/shard"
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

const (
	hostile     = "hostile"
	instantSpec = `"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]`
)

// deep is, in a spec, as deep as the API server takes.
var deep = `"deep": ` + strings.Repeat("[", 9998) + strings.Repeat("]", 9998)

func TestHugeAndUndecodableObjectsHarmNobodyElse(t *testing.T) {
	a := newApart(t)
	_, err := a.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: hostile}}, metav1.CreateOptions{})
	rig.Check(t, err)
	deepSpec := `"spec": {` + instantSpec + ", " + deep + "}"

	// These are in the replica's first lists, and the rest come by its watches.
	a.create(hostile, "CronWorkflow", "deep", "", `"spec": {"schedules": ["@every 1s"], `+deep+"}")
	a.create(hostile, "Workflow", "finished", fmt.Sprintf(`, "labels": {%q: "true"}`, api.LabelCompleted), deepSpec)
	a.start(local.ReplicaOptions{})
	a.create(hostile, "WorkflowTemplate", "deep", "", deepSpec)
	for name, bad := range map[string]struct{ fields, cause string }{
		"deep":     {deepSpec, "deep"},
		"template": {`"spec": {"workflowTemplateRef": {"name": "deep"}}`, "deep"},
		"huge":     {`"spec": {` + instantSpec + `, "arguments": {"parameters": [{"name": "p", "value": "` + strings.Repeat("x", 1100<<10) + `"}]}}`, "size"},
		"bomb":     {`"spec": {` + instantSpec + `}, "status": {"compressedNodes": "` + gzipBomb() + `"}`, "compressedNodes"},
		"mistyped": {`"spec": {` + instantSpec + `}, "status": {"nodes": 7}`, "status.nodes"},
	} {
		a.create(hostile, "Workflow", name, "", bad.fields)
		if phase, message := a.awaitEnd(hostile, name); !phase.Unsuccessful() || !strings.Contains(message, bad.cause) {
			t.Errorf("%s ended %s, saying %.300q; want it refused for %q", name, phase, message, bad.cause)
		}
	}
	a.expectService()
	for line := range bytes.Lines(a.log()) {
		if bytes.Contains(line, []byte("exceeded max depth")) && !bytes.Contains(line, []byte("namespace="+hostile)) {
			t.Errorf("a list or a watch broke: %.500s", line)
		}
	}
}

// gzipBomb returns compressed nodes that come to 128 MiB, as streams that are joined.
func gzipBomb() string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(bytes.Repeat([]byte(" "), 1<<20)) // A buffer takes everything.
	_ = packer.Close()
	return base64.StdEncoding.EncodeToString(bytes.Repeat(packed.Bytes(), 128))
}

// expectService waits for another namespace's workflows to succeed and be collected, and for its schedule to start one.
func (a *apart) expectService() {
	const count = 8
	t, workflows := a.t, a.workflows(metav1.NamespaceDefault)
	a.create(metav1.NamespaceDefault, "CronWorkflow", "sound", "", `"spec": {"schedules": ["@every 1s"], "stopStrategy": {"expression": "cronworkflow.succeeded > 0"}, "workflowSpec": {`+instantSpec+"}}")
	for i := range count {
		a.create(metav1.NamespaceDefault, "Workflow", fmt.Sprint("sound-", i), "", `"spec": {`+instantSpec+`, "ttlStrategy": {"secondsAfterSuccess": 0}}`)
	}
	for i := range count {
		rig.Await(t, "a sound workflow to succeed and be collected", func() bool {
			_, err := workflows.Get(t.Context(), fmt.Sprint("sound-", i), metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
	rig.Await(t, "a scheduled workflow to succeed", func() bool {
		list, err := workflows.List(t.Context(), metav1.ListOptions{LabelSelector: api.LabelCronWorkflow + "=sound," + api.LabelPhase + "=Succeeded"})
		return err == nil && len(list.Items) > 0
	})
}

func TestAPeerWithoutTheGossipKeyCannotJoin(t *testing.T) {
	replica := cluster.Fleet(t).Running()[0]
	secret, err := cluster.Kube.CoreV1().Secrets(local.Namespace).Get(t.Context(), install.GossipSecret, metav1.GetOptions{})
	rig.Check(t, err)
	var seeds []string
	for _, peer := range replica.Status().Peers {
		if peer.LostAt.IsZero() {
			seeds = append(seeds, peer.Address)
		}
	}
	join := func(name string, key []byte) *shard.Gossip {
		g, err := shard.StartGossip(shard.GossipOptions{
			Name: name, Address: "127.0.0.1:0", Label: "oarlock/" + local.Namespace, Keys: [][]byte{key},
			Load: func() int { return 0 }, Log: slog.New(slog.DiscardHandler),
		})
		rig.Check(t, err)
		t.Cleanup(func() { rig.Check(t, g.Close()) })
		g.SetSeeds(seeds)
		return g
	}
	known := func(g *shard.Gossip) bool {
		return slices.ContainsFunc(replica.Status().Peers, func(p shard.Peer) bool { return p.ID == g.ID() })
	}

	// The friend comes second and differs only in its key.
	stranger := join("stranger", make([]byte, len(secret.Data["key"])))
	friend := join("friend", secret.Data["key"])
	rig.Await(t, "a peer with the key to join", func() bool { return known(friend) && len(friend.Peers()) > 1 })
	if known(stranger) || len(stranger.Peers()) > 1 {
		t.Errorf("a peer without the key has joined, and sees %+v", stranger.Peers())
	}
}
