package filter

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/migrate/marks"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

func TestMain(m *testing.M) { clustertest.Run(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A bench is one filter in a namespace of its own, and a namespace in each phase.
type bench struct {
	*testing.T
	// direct goes to the API server, and through goes by way of the filter.
	direct, through          *store.Kube
	options                  Options
	theirs, ours, comingBack string
	stop                     func()
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, direct: must(store.NewCommandKube(clustertest.SharedConfig()))}
	b.theirs, b.ours, b.comingBack = b.namespace(), b.namespace(), b.namespace()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	listener.Close()
	b.options = Options{
		REST: clustertest.SharedConfig(), Namespace: b.namespace(), Pod: "argo", Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
		Address: listener.Addr().String(), ProbeAddress: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
	}
	owner := must(b.direct.Core().ConfigMaps(b.options.Namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{}))
	b.pod(b.options.Namespace, metav1.ObjectMeta{
		Name: "argo", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
	})
	return b
}

func (b *bench) namespace() string {
	made := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "filter-"}}
	return must(b.direct.Core().Namespaces().Create(b.Context(), made, metav1.CreateOptions{})).Name
}

func (b *bench) await(what string, holds func() bool) {
	b.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(b.Context(), 20*time.Millisecond, time.Minute, true, condition) != nil {
		b.Fatalf("waited in vain for %s", what)
	}
}

// pod creates one that never runs.
func (b *bench) pod(namespace string, meta metav1.ObjectMeta) {
	p := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/never"}}, Containers: []corev1.Container{{Name: "main", Image: "busybox"}},
	}}
	b.await("a service account", func() bool {
		_, err := b.direct.Core().Pods(namespace).Create(b.Context(), p, metav1.CreateOptions{})
		return err == nil
	})
}

func (b *bench) workflow(namespace, metadata, spec string) *store.Object {
	text := fmt.Sprintf("{apiVersion: %s, kind: Workflow, metadata: {%s}, spec: {%s}}", api.APIVersion, metadata, spec)
	return must(b.direct.CreateWorkflow(b.Context(), namespace, must(yaml.YAMLToJSON([]byte(text)))))
}

func (b *bench) sides() split.Sides {
	return split.Sides{split.Others: {Phase: split.Argo}, b.ours: {Phase: split.Oarlock}, b.comingBack: {Phase: split.Returning, Return: 7}}
}

func (b *bench) setSides(sides split.Sides) {
	ref := install.SplitOf(b.options.Namespace, "")
	_, version, _ := ref.Read(b.Context(), b.direct.Core())
	if err := ref.Write(b.Context(), b.direct.Core(), split.State{Sides: sides}, version); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) start() {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, b.options); err != nil {
			b.Error(err)
		}
	})
	b.stop = func() { cancel(); running.Wait() }
	b.Cleanup(b.stop)
	b.await("the filter's port", func() bool {
		connection, err := net.Dial("tcp", b.options.Address)
		return err == nil && connection.Close() == nil
	})
	if b.through == nil {
		b.through = must(store.NewCommandKube(b.config()))
	}
}

func (b *bench) config() *rest.Config {
	return must(clientcmd.BuildConfigFromFlags("", b.options.Kubeconfig))
}

func (b *bench) ownPod() (*corev1.Pod, error) {
	return b.direct.Core().Pods(b.options.Namespace).Get(b.Context(), "argo", metav1.GetOptions{})
}

// passes reports whether a request gets through within a time.
func (b *bench) passes(within time.Duration) bool {
	ctx, cancel := context.WithTimeout(b.Context(), within)
	defer cancel()
	_, err := b.through.List(ctx, store.Workflows, b.theirs, metav1.ListOptions{})
	return err == nil
}

// expectSeen checks a list of the bench's own workflows, read a few at a time.
func (b *bench) expectSeen(labels string, want ...string) {
	b.Helper()
	var got []string
	for options := (metav1.ListOptions{LabelSelector: labels, Limit: 2}); ; {
		page := must(b.through.List(b.Context(), store.Workflows, "", options))
		for _, wf := range page.Items {
			if slices.Contains([]string{b.theirs, b.ours, b.comingBack}, wf.Namespace) {
				got = append(got, wf.Name)
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		b.Errorf("with selector %q Argo sees %v, want %v", labels, got, want)
	}
}

func (b *bench) giveToArgo(wf *store.Object, side split.Side) {
	mark := marks.ReturnMark(&wf.ObjectMeta, side)
	must(b.direct.Patch(b.Context(), store.Workflows, wf.Key(), store.Change{Annotations: map[string]*string{marks.AnnotationReturned: &mark}}))
}

func TestArgoSeesOnlyWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.setSides(b.sides())
	const child = "labels: {" + api.LabelCronWorkflow + ": cron}"
	b.workflow(b.theirs, "name: copy, labels: {"+api.LabelShard+": '3'}", "")
	b.workflow(b.ours, "name: adopted, "+child, "")
	b.workflow(b.comingBack, "name: begun, "+child, "")
	b.giveToArgo(b.workflow(b.comingBack, "name: returned", ""), b.sides()[b.comingBack])
	b.giveToArgo(b.workflow(b.comingBack, "name: returned-before", ""), split.Side{Return: 2})
	for _, namespace := range []string{b.theirs, b.ours, b.comingBack} {
		b.pod(namespace, metav1.ObjectMeta{Name: "plain", Labels: map[string]string{"bench": b.theirs}})
		b.pod(namespace, metav1.ObjectMeta{Name: "sharded", Labels: map[string]string{"bench": b.theirs, api.LabelShard: "1"}})
	}
	b.start()

	b.expectSeen("", "copy", "returned")
	b.expectSeen(api.LabelCronWorkflow, "begun")
	// This client asks for protobuf.
	pods := must(b.through.PodsWhere(t.Context(), "", "bench="+b.theirs))
	if len(pods) != 3 || slices.ContainsFunc(pods, func(p *corev1.Pod) bool {
		return p.Namespace == b.ours || p.Namespace == b.comingBack && p.Name == "sharded"
	}) {
		t.Errorf("Argo sees the pods %v", pods)
	}
	if p := must(b.ownPod()); p.Annotations[install.AnnotationFilter] != b.sides().Digest() {
		t.Errorf("the pod's annotations are %v", p.Annotations)
	}

	version := must(b.direct.CurrentVersion(t.Context(), store.Workflows, ""))
	watch := must(b.through.Watch(t.Context(), store.Workflows, "", metav1.ListOptions{ResourceVersion: version, LabelSelector: "bench=" + b.theirs}))
	defer watch.Stop()
	label := ", labels: {bench: " + b.theirs + "}"
	b.workflow(b.ours, "name: hidden"+label, "")
	late := b.workflow(b.comingBack, "name: late"+label, "")
	b.workflow(b.theirs, "name: shown"+label, "")
	b.giveToArgo(late, b.sides()[b.comingBack])
	for _, want := range []string{"shown", "late"} {
		if got := (<-watch.ResultChan()).Object.(*store.Object).Name; got != want {
			t.Errorf("the watch brought %s, want %s", got, want)
		}
	}
}

func TestTheFilterRefusesWritesToAdoptedNamespacesAndLendsNoToken(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.setSides(b.sides())
	b.start()
	for namespace, refused := range map[string]bool{b.ours: true, b.theirs: false} {
		_, err := b.through.Patch(t.Context(), store.Workflows, b.workflow(namespace, "name: w", "").Key(), store.Change{})
		if apierrors.IsForbidden(err) != refused || !refused && err != nil {
			t.Errorf("a write in %s: %v", namespace, err)
		}
	}
	anonymous := must(store.NewCommandKube(rest.AnonymousClientConfig(b.config())))
	if _, err := anonymous.List(t.Context(), store.Workflows, "", metav1.ListOptions{}); !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
		t.Errorf("a request with no token: %v", err)
	}
}

func TestANewWorkflowThatNamesOarlocksLockIsKeptFromArgo(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.setSides(b.sides())
	tied := b.workflow(b.theirs, "name: tied", "synchronization: {mutexes: [{name: gpu, namespace: "+b.ours+"}]}")
	b.workflow(b.theirs, "name: free", "synchronization: {mutexes: [{name: gpu}]}")
	b.workflow(b.theirs, "name: retried, labels: {"+api.LabelPhase+": Running}", "synchronization: {mutex: {name: gpu, namespace: "+b.ours+"}}")
	b.start()
	b.expectSeen("", "free")
	b.await("the cause", func() bool {
		return strings.Contains(marks.Waiting(&must(store.GetWorkflow(t.Context(), b.direct, tied.Key())).ObjectMeta), b.ours+"/Mutex/gpu")
	})

	must(b.direct.Core().ConfigMaps(b.options.Namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: install.ArgoConfigMap},
		Data:       map[string]string{"workflowDefaults": "spec: {synchronization: {mutexes: [{name: all, namespace: " + b.ours + "}]}}"},
	}, metav1.CreateOptions{}))
	b.workflow(b.theirs, "name: defaulted", "")
	if list := must(b.through.List(t.Context(), store.Workflows, b.theirs, metav1.ListOptions{FieldSelector: "metadata.name=defaulted"})); len(list.Items) > 0 {
		t.Error("Argo sees a workflow to which the defaults add Oarlock's lock")
	}
}

func TestAChangedSplitRestartsTheController(t *testing.T) {
	t.Parallel()
	for name, whileDown := range map[string]bool{"while the filter runs": false, "while the filter is down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t)
			b.start()
			if !b.passes(time.Minute) {
				t.Fatal("with no split, nothing gets through")
			}
			if whileDown {
				b.stop()
			}
			b.setSides(b.sides())
			if whileDown {
				b.start()
				if b.passes(time.Second) {
					t.Error("a controller that has seen one view is shown another")
				}
			}
			b.await("the pod's deletion", func() bool {
				_, err := b.ownPod()
				return apierrors.IsNotFound(err)
			})
			if b.passes(200 * time.Millisecond) {
				t.Error("the old controller can still make requests")
			}
		})
	}
}

func TestNothingPassesWhileOarlockRunsEverything(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	must(b.direct.Core().Leases(b.options.Namespace).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: install.ArgoLeaseName("")},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("oarlock/oarlock"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(time.Hour)))},
	}, metav1.CreateOptions{}))
	b.start()
	if b.passes(time.Second) || must(b.ownPod()).Annotations[install.AnnotationFilter] != "" {
		t.Error("the filter let Argo start")
	}
	b.setSides(b.sides())
	if !b.passes(time.Minute) {
		t.Error("nothing gets through in a split")
	}
}

func TestARestartedFilterHasArgoListCronWorkflowsAgain(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.start()
	if _, err := b.through.Watch(t.Context(), store.CronWorkflows, "", metav1.ListOptions{ResourceVersion: "1"}); !apierrors.IsResourceExpired(err) {
		t.Fatalf("a watch with no list before it: %v", err)
	}
	list := must(b.through.List(t.Context(), store.CronWorkflows, "", metav1.ListOptions{}))
	must(b.through.Watch(t.Context(), store.CronWorkflows, "", metav1.ListOptions{ResourceVersion: list.ResourceVersion})).Stop()
}
