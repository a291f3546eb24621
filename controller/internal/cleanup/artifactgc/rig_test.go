package artifactgc

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/store"
)

// These tests drive a Controller by hand against a real API server with no node. They play the kubelet,
// and take a pod's job for what is deleted. The end-to-end tests run such pods against a store.
var (
	kube  *store.Kube
	admin kubernetes.Interface
)

func TestMain(m *testing.M) {
	access := clustertest.SharedConfig()
	kube, admin = must(store.NewKube(access, must(rest.HTTPClientFor(access)))), kubernetes.NewForConfigOrDie(access)
	clustertest.Run(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one finished workflow, named w, in a namespace of its own.
type world struct {
	*testing.T
	controller *Controller
	cfg        *config.Config
	key        store.Key
	podAPI     typedcore.PodInterface
	// skew is added to the controller's clock.
	skew   time.Duration
	events []string
}

const (
	onCompletion = "strategy: OnWorkflowCompletion"
	onDeletion   = "strategy: OnWorkflowDeletion"
	forced       = ", forceFinalizerRemoval: true"
)

// artifact returns an output in the workflow's repository, in YAML.
func artifact(key string, fields ...string) string {
	return fmt.Sprintf("{name: out, s3: {key: %q}, %s}", key, strings.Join(fields, ", "))
}

// podNode returns the entry of status.nodes for a step with outputs. Its pod's name is its ID.
func podNode(id string, artifacts ...string) string {
	return fmt.Sprintf("%s: {id: %[1]s, name: w, type: Pod, phase: Succeeded, outputs: {artifacts: [%s]}}", id,
		strings.Join(artifacts, ", "))
}

// finished creates a workflow as the controller leaves it. rule is the inside of its artifactGC.
func finished(t *testing.T, rule string, nodes ...string) *world {
	w := inNamespace(t)
	w.create("w", "artifactGC: {"+rule+"}", nodes...)
	return w
}

func inNamespace(t *testing.T) *world {
	namespace := must(admin.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})).Name
	w := &world{T: t, key: store.Key{Namespace: namespace}, podAPI: admin.CoreV1().Pods(namespace)}
	w.cfg, _, _ = config.Parse(nil, config.Settings{HelperImage: "helper"})
	w.controller = &Controller{
		API: kube, Log: slog.New(slog.DiscardHandler),
		Config: func() *config.Config { return w.cfg },
		Now:    func() time.Time { return time.Now().Add(w.skew) },
		Announce: func(about corev1.ObjectReference, kind, reason, message string) {
			w.events = append(w.events, strings.Join([]string{about.Name, kind, reason, message}, " "))
		},
	}
	w.addAccount("default")
	return w
}

// create makes the workflow that the world is about from now on.
func (w *world) create(name, spec string, nodes ...string) {
	object := &store.Object{}
	w.check(json.Unmarshal(w.request(http.MethodPost, "workflows", fmt.Sprintf(`{apiVersion: %s, kind: Workflow,
		metadata: {name: %s, labels: {%s: "true"}, finalizers: [%s]}, spec: {%s},
		status: {phase: Succeeded, finishedAt: %q, nodes: {%s}, artifactRepositoryRef: {artifactRepository: {s3:
			{endpoint: store.example, bucket: shared, accessKeySecret: {name: login, key: id}, secretKeySecret: {name: login, key: secret}}}}}}`,
		api.APIVersion, name, api.LabelCompleted, api.FinalizerArtifactGC, spec, time.Now().Format(time.RFC3339),
		strings.Join(nodes, ", "))), object))
	w.key = object.Key()
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// request sends YAML to a path below the namespace, in Argo's group.
func (w *world) request(verb, path, body string) []byte {
	w.Helper()
	contentType := "application/json"
	if verb == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	reply, err := admin.CoreV1().RESTClient().Verb(verb).AbsPath("/apis", api.APIVersion, "namespaces", w.key.Namespace, path).
		SetHeader("Content-Type", contentType).SetHeader("Accept", "application/json").
		Body(must(yaml.YAMLToJSON([]byte(body)))).DoRaw(w.Context())
	if err != nil {
		w.Fatalf("%v: %s", err, reply)
	}
	return reply
}

func (w *world) patch(body string) { w.request(http.MethodPatch, "workflows/"+w.key.Name, body) }
func (w *world) delete()           { w.request(http.MethodDelete, "workflows/"+w.key.Name, "{}") }

func (w *world) addAccount(name string) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := admin.CoreV1().ServiceAccounts(w.key.Namespace).Create(w.Context(), account, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		w.check(err)
	}
}

func (w *world) await(what string, holds func() bool) {
	w.Helper()
	for end := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			w.Fatal("still waiting for " + what)
		}
	}
}

// workflow returns nil once it is gone.
func (w *world) workflow() *api.Workflow {
	object, err := kube.Get(w.Context(), store.Workflows, w.key.Namespace, w.key.Name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return store.Decode(must(object, err)).Workflow
}

func (w *world) version() string {
	if wf := w.workflow(); wf != nil {
		return wf.ResourceVersion
	}
	return ""
}

// held reports whether the workflow still has the finalizer.
func (w *world) held() bool {
	wf := w.workflow()
	return wf != nil && slices.Contains(wf.Finalizers, api.FinalizerArtifactGC)
}

// work reconciles for as long as that changes the workflow, as the watch would have it.
// It reports whether the controller will look again unprompted.
func (w *world) work() (polls bool) {
	w.Helper()
	for range 10 {
		before := w.version()
		if again := w.controller.Reconcile(w.Context(), w.key); w.version() == before {
			return !again.IsZero()
		}
	}
	w.Fatal("the controller never stops writing")
	return false
}

func (w *world) pods() []corev1.Pod {
	return must(w.podAPI.List(w.Context(), metav1.ListOptions{})).Items
}

// runnable returns the pod that a kubelet would run next, or nil.
func (w *world) runnable() *corev1.Pod {
	for _, p := range w.pods() {
		if len(p.Spec.SchedulingGates) == 0 && p.Status.Phase == corev1.PodPending && p.DeletionTimestamp == nil {
			return &p
		}
	}
	return nil
}

// start returns the pod that the controller lets run next.
func (w *world) start() *corev1.Pod {
	w.Helper()
	if polls := w.work(); w.runnable() == nil || !polls {
		w.Fatalf("no pod was started and polled. The workflow says %q, and the Events %q", w.failure(), w.events)
	}
	return w.runnable()
}

func jobOf(p *corev1.Pod) []storage.Artifact {
	env := p.Spec.Containers[0].Env
	return must(job.Parse(env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == job.Env })].Value)).Delete
}

func keysOf(artifacts []storage.Artifact) (keys []string) {
	for _, a := range artifacts {
		keys = append(keys, a.Key())
	}
	return keys
}

func (w *world) bind(p *corev1.Pod) {
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Target: corev1.ObjectReference{Name: "node"}}
	w.check(w.podAPI.Bind(w.Context(), binding, metav1.CreateOptions{}))
}

// setStatus writes a pod's status, given in YAML.
func (w *world) setStatus(p *corev1.Pod, status string) {
	must(w.podAPI.Patch(w.Context(), p.Name, types.MergePatchType, must(yaml.YAMLToJSON([]byte("status: {"+status+"}"))),
		metav1.PatchOptions{}, "status"))
}

// exited is the status of a pod whose container has ended with a termination message.
func exited(code int, message string) string {
	phase := map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
	return fmt.Sprintf("phase: %s, containerStatuses: [{name: main, state: {terminated: {exitCode: %d, reason: Error, message: %q}}}]",
		phase, code, message)
}

func (w *world) succeed(p *corev1.Pod) {
	w.setStatus(p, exited(0, encode(job.Deletion{Done: strings.Repeat("1", len(jobOf(p)))})))
}

// expectDeletes lets every pod succeed that the controller starts, and fails the test unless together they delete just these keys.
func (w *world) expectDeletes(want ...string) {
	w.Helper()
	var got []string
	for w.work(); w.runnable() != nil; w.work() {
		p := w.runnable()
		got = append(got, keysOf(jobOf(p))...)
		w.succeed(p)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("deleted %q, want %q. The workflow says %q, and the Events %q", got, want, w.failure(), w.events)
	}
}

// expectMarked fails the test unless just these keys are marked as deleted in a node.
func (w *world) expectMarked(id string, want ...string) {
	w.Helper()
	marked := slices.DeleteFunc(w.workflow().Status.Nodes[id].Outputs.Artifacts, func(a storage.Artifact) bool { return !a.Deleted })
	if got := keysOf(marked); !slices.Equal(got, want) {
		w.Errorf("node %s marks %q as deleted, want %q", id, got, want)
	}
}

// failure returns the message of the workflow's ArtifactGCError condition, if it has one.
func (w *world) failure() string {
	if wf := w.workflow(); wf != nil {
		for _, c := range wf.Status.Conditions {
			if c.Type == api.ConditionArtifactGCError {
				return c.Message
			}
		}
	}
	return ""
}

// expectStuck fails the test unless the workflow keeps its finalizer, and gives a cause.
func (w *world) expectStuck(cause string) {
	w.Helper()
	if w.work(); !w.held() || !strings.Contains(w.failure(), cause) {
		w.Fatalf("held: %t, with %q; want it held with %q", w.held(), w.failure(), cause)
	}
}

// expectClean fails the test unless the workflow has lost its finalizer, and no failure or pod is left.
func (w *world) expectClean() {
	w.Helper()
	if polls := w.work(); polls || w.held() || w.failure() != "" || len(w.pods()) > 0 {
		w.Errorf("polled: %t, held: %t, with %q and %d pods", polls, w.held(), w.failure(), len(w.pods()))
	}
}
