//go:build linux

package local_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/deploy/local"
)

// patience only ends a test that has hung. No test measures time by it.
const patience = 2 * time.Minute

var (
	binDir, _ = filepath.Abs("../../bin")

	sharedOnce    sync.Once
	sharedCluster *local.Cluster
	sharedErr     error
)

func TestMain(m *testing.M) {
	local.Init()
	if tool := tools[os.Getenv(toolVariable)]; tool != nil {
		if err := tool(os.Args[1:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
	if sharedCluster != nil {
		if err := sharedCluster.Stop(); err != nil {
			panic(err)
		}
	}
}

func needPrograms(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(binDir, name)); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("%s is not built: run `make build`", name)
		}
	}
}

// A fixture is a namespace of a cluster.
type fixture struct {
	testing.TB
	kubernetes.Interface
	cluster   *local.Cluster
	namespace string
}

// shared gives a test a new namespace in the package's one cluster, and runs it alongside the others.
func shared(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	return exclusive(t)
}

// exclusive is shared for a test that needs the node to itself.
func exclusive(t testing.TB) fixture {
	t.Helper()
	needPrograms(t, "oarlock-kube")
	sharedOnce.Do(func() { sharedCluster, sharedErr = local.Start(context.Background(), local.Options{BinDir: binDir}) })
	must(t, sharedErr)
	t.Cleanup(func() { must(t, sharedCluster.Err()) })
	f := connect(t, sharedCluster)
	namespace, err := f.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	must(t, err)
	f.namespace = namespace.Name
	f.eventually("the default service account", func() bool {
		_, err := f.CoreV1().ServiceAccounts(f.namespace).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	return f
}

func connect(t testing.TB, cluster *local.Cluster) fixture {
	return fixture{TB: t, Interface: kubernetes.NewForConfigOrDie(cluster.RESTConfig()), cluster: cluster, namespace: "default"}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ok fails the test on the error of a call whose result is not needed.
func (f fixture) ok(_ any, err error) {
	f.Helper()
	must(f, err)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %q, want it to contain %q", fmt.Sprint(got), want)
	}
}

func (f fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if f.cluster != nil {
			must(f, f.cluster.Err())
		}
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting for", what)
		}
	}
}

// parse reads YAML that may be indented with tabs, as it is in a Go file.
func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	var value T
	must(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", "  ")), &value))
	return &value
}

// newPod fills in what every test's pod has.
func newPod(t testing.TB, name, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod": name}},
		Spec:       *parse[corev1.PodSpec](t, spec),
	}
	if pod.Spec.RestartPolicy == "" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Image = "anything"
		}
	}
	return pod
}

func (f fixture) submit(pod *corev1.Pod) {
	f.Helper()
	f.ok(f.CoreV1().Pods(f.namespace).Create(f.Context(), pod, metav1.CreateOptions{}))
}

func (f fixture) create(name, spec string) {
	f.Helper()
	f.submit(newPod(f, name, spec))
}

// shell is the spec of a pod whose one container runs a script.
func shell(script string) string {
	return fmt.Sprintf("containers: [{name: main, command: [sh, -ec, %q]}]\n", script)
}

func (f fixture) await(name, what string, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	f.Helper()
	defer func() {
		if f.Failed() && pod != nil {
			f.Logf("status of %s: %s", name, &pod.Status)
		}
	}()
	f.eventually(name+" "+what, func() bool {
		var err error
		pod, err = f.CoreV1().Pods(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
		must(f, err)
		return holds(pod)
	})
	return pod
}

func (f fixture) finished(name string) *corev1.Pod {
	f.Helper()
	return f.await(name, "to finish", func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func isReady(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func (f fixture) gone(name string) {
	f.Helper()
	f.eventually(name+" to go", func() bool {
		_, err := f.CoreV1().Pods(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func (f fixture) logs(name string, options corev1.PodLogOptions) string {
	f.Helper()
	text, err := f.CoreV1().Pods(f.namespace).GetLogs(name, &options).DoRaw(f.Context())
	must(f, err)
	return string(text)
}

// printed waits until a pod's main container has written a text.
func (f fixture) printed(name, text string) {
	f.Helper()
	f.eventually(name+" to print "+text, func() bool {
		log, _ := f.CoreV1().Pods(f.namespace).GetLogs(name, &corev1.PodLogOptions{Container: "main"}).DoRaw(f.Context())
		return strings.Contains(string(log), text)
	})
}

// succeeded waits for a pod that must succeed, and returns the output of its main container.
func (f fixture) succeeded(name string) string {
	f.Helper()
	pod := f.finished(name)
	log := f.logs(name, corev1.PodLogOptions{Container: "main"})
	if pod.Status.Phase != corev1.PodSucceeded {
		f.Fatalf("%s failed: %s\n%s", name, &pod.Status, log)
	}
	return log
}

func (f fixture) run(name, spec string) string {
	f.Helper()
	f.create(name, spec)
	return f.succeeded(name)
}

func mainEnd(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	return pod.Status.ContainerStatuses[0].State.Terminated
}
