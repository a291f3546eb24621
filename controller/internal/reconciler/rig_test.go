package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/lease"
)

// These tests drive reconcilers by hand against a real API server with no Kubernetes node: each decides
// when an owner sees the world, when it reconciles, and what becomes of each request.
var (
	restConfig *rest.Config
	kube       *store.Kube
	admin      kubernetes.Interface
)

func TestMain(m *testing.M) {
	restConfig = clustertest.SharedConfig()
	kube = must(store.NewKube(restConfig, must(rest.HTTPClientFor(restConfig))))
	admin = kubernetes.NewForConfigOrDie(restConfig)
	clustertest.Run(m)
}

// world is one workflow and the owners of its shard.
type world struct {
	*testing.T
	key   store.Key
	epoch int64
	// skew is added to the clock, to get past back-offs.
	skew time.Duration
	cfg  *config.Config
	// admitted lists every pod that was ever let run.
	admitted []types.UID
}

const twoSteps = `{"entrypoint":"main","templates":[
	{"name":"main","steps":[[{"name":"a","template":"say"}],[{"name":"b","template":"say"}]]},
	{"name":"say","container":{"image":"busybox","command":["true"]}}]}`

const workflowsPath = "/apis/" + api.APIVersion + "/namespaces/default/workflows/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func submit(t *testing.T) *world {
	w := &world{T: t}
	w.cfg, _, _ = config.Parse(nil, config.Settings{})
	body := fmt.Sprintf(`{"apiVersion":%q,"kind":"Workflow","metadata":{"generateName":"w-"},"spec":%s}`, api.APIVersion, twoSteps)
	created := &store.Object{}
	if err := json.Unmarshal(w.request(http.MethodPost, "application/json", body), created); err != nil {
		t.Fatal(err)
	}
	w.key = created.Key()
	return w
}

func (w *world) request(verb, contentType, body string) []byte {
	return must(admin.CoreV1().RESTClient().Verb(verb).AbsPath(workflowsPath+w.key.Name).
		SetHeader("Content-Type", contentType).SetHeader("Accept", "application/json").Body([]byte(body)).DoRaw(w.Context()))
}

func (w *world) patch(body string) { w.request(http.MethodPatch, string(types.MergePatchType), body) }

func (w *world) workflow() *api.Workflow {
	return store.Decode(must(kube.Get(w.Context(), store.Workflows, w.key.Namespace, w.key.Name))).Workflow
}

func (w *world) pods() []*corev1.Pod { return must(kube.ListPods(w.Context(), w.key)) }

func (w *world) nodeID(step string) string {
	return api.NodeID(w.key.Name, w.key.Name+map[string]string{"a": "[0].a", "b": "[1].b", "c": "[2].c"}[step])
}

func (w *world) firstNode() *api.Node { return w.workflow().Status.Nodes[w.nodeID("a")] }

// pod returns nil if the step has none.
func (w *world) pod(step string) *corev1.Pod {
	for _, p := range w.pods() {
		if p.Annotations[api.AnnotationNodeID] == w.nodeID(step) {
			return p
		}
	}
	return nil
}

func (w *world) bind(step string) {
	w.Helper()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: w.pod(step).Name}, Target: corev1.ObjectReference{Name: "node"}}
	if err := admin.CoreV1().Pods(w.key.Namespace).Bind(w.Context(), binding, metav1.CreateOptions{}); err != nil {
		w.Fatal(err)
	}
}

func (w *world) patchPod(step, patch string, subresource ...string) {
	must(admin.CoreV1().Pods(w.key.Namespace).Patch(w.Context(), w.pod(step).Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

// exit plays the scheduler and the kubelet for a step that ends at once.
func (w *world) exit(step string, code int) {
	w.Helper()
	w.bind(step)
	phase := map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
	w.patchPod(step, fmt.Sprintf(`{"status":{"phase":%q,"containerStatuses":[{"name":"main","state":{"terminated":{"exitCode":%d}}}]}}`, phase, code), "status")
}

func (w *world) deletePod(step string) {
	w.Helper()
	if err := admin.CoreV1().Pods(w.key.Namespace).Delete(w.Context(), w.pod(step).Name, *metav1.NewDeleteOptions(0)); err != nil {
		w.Fatal(err)
	}
}

func (w *world) Now() time.Time                 { return time.Now().Add(w.skew) }
func (w *world) Config() *config.Config         { return w.cfg }
func (w *world) ConfigIn(string) *config.Config { return w.cfg }

func (w *world) Each(n int, do func(int)) {
	for i := range n {
		do(i)
	}
}
func (w *world) Template(store.Resource, string, string) *store.Object { return nil }
func (w *world) Publish(store.Key, []Event)                            {}
func (w *world) Image(context.Context, pod.ImageKey) engine.Answer {
	return engine.Answer{Err: "no registry"}
}

// owner is a reconciler whose writes pass through faults on their way to the API server.
type owner struct {
	store.API
	*world
	reconciler *Reconciler
	writes     []string
	// faults holds, by kind of write, what is done instead of the next one.
	faults map[string]func(send func() error) error
}

// claim starts the next term, which deposes every earlier one.
func (w *world) claim() *owner {
	w.epoch++
	epoch := w.epoch
	o := &owner{API: kube, world: w, faults: map[string]func(func() error) error{}}
	o.reconciler = New(Options{
		Term: Term{
			Permits: locks.NewCache(nil, 1).ForShard(0, lease.Claim{}), Epoch: epoch, LeaseUID: "lease",
			Current: func(context.Context) (bool, error) { return w.epoch == epoch, nil },
		},
		Shards: 1, Replica: "r" + strconv.FormatInt(epoch, 10), API: o, Env: w, Log: slog.New(slog.DiscardHandler),
	})
	o.seeWorkflow().seePods()
	return o
}

func (o *owner) seeWorkflow() *owner {
	list := must(kube.List(o.Context(), store.Workflows, o.key.Namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + o.key.Name}))
	o.reconciler.WorkflowsListed(list.Items, store.VersionOf(list.ResourceVersion))
	return o
}

func (o *owner) seePods() *owner {
	list := must(admin.CoreV1().Pods(o.key.Namespace).List(o.Context(), metav1.ListOptions{LabelSelector: api.LabelShard + "," + api.LabelWorkflow + "=" + o.key.Name}))
	var pods []*corev1.Pod
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	o.reconciler.PodsListed(pods, store.VersionOf(list.ResourceVersion))
	return o
}

func (o *owner) reconcile() error {
	_, err := o.reconciler.Reconcile(o.Context(), o.key)
	return err
}

// work gives the owner fresh lists, and reconciles until it has nothing left to write.
func (o *owner) work() {
	o.Helper()
	for range 10 {
		before := len(o.writes)
		if err := o.seeWorkflow().seePods().reconcile(); err != nil {
			o.Fatal(err)
		}
		if len(o.writes) == before {
			return
		}
		o.skew += 100 * time.Millisecond
	}
	o.Fatalf("the owner goes on writing: %v", o.writes)
}

func (o *owner) write(kind string, send func() error) error {
	o.writes = append(o.writes, kind)
	if fault := o.faults[kind]; fault != nil {
		delete(o.faults, kind)
		return fault(send)
	}
	return send()
}

func (o *owner) PutWorkflow(ctx context.Context, key store.Key, body []byte) (stored *store.Object, err error) {
	err = o.write("commit", func() (err error) { stored, err = kube.PutWorkflow(ctx, key, body); return err })
	return stored, err
}

func (o *owner) CreatePod(ctx context.Context, p *corev1.Pod) (created *corev1.Pod, err error) {
	err = o.write("create", func() (err error) { created, err = kube.CreatePod(ctx, p); return err })
	return created, err
}

func (o *owner) DeletePod(ctx context.Context, p *corev1.Pod, options metav1.DeleteOptions) error {
	return o.write("delete", func() error { return kube.DeletePod(ctx, p, options) })
}

func (o *owner) PatchPod(ctx context.Context, p *corev1.Pod, change fence.PodChange) (patched *corev1.Pod, err error) {
	kind := "label"
	switch {
	case change.Ungate:
		kind = "ungate"
	case change.Stop:
		kind = "stop"
	case change.Complete:
		kind = "complete"
	}
	err = o.write(kind, func() (err error) {
		if patched, err = kube.PatchPod(ctx, p, change); err == nil && change.Ungate && !slices.Contains(o.admitted, patched.UID) {
			o.admitted = append(o.admitted, patched.UID)
		}
		return err
	})
	return patched, err
}
