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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/deploy/local"
)

// waitTimeout only ends a test that has hung. No test measures time by it.
const waitTimeout = 2 * time.Minute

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
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if f.cluster != nil {
			must(f, f.cluster.Err())
		}
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting for", what)
		}
	}
}
