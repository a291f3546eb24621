package controller

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/telemetry"
)

const (
	binDir = "../bin"
	// waitTimeout is reached only by a test that fails.
	waitTimeout = 30 * time.Second
)

func TestMain(m *testing.M) { clustertest.Run(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A world is an installation with no history, and an etcd of its own.
type world struct {
	t     *testing.T
	admin kubernetes.Interface
	etcd  *etcdtest.Server
}

func newWorld(t *testing.T) *world {
	if _, err := os.Stat(filepath.Join(binDir, "oarlock-kube")); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs bin/oarlock-kube, which `make build` builds")
	}
	admin := kubernetes.NewForConfigOrDie(clustertest.Shared().RESTConfig())
	leases := admin.CoordinationV1().Leases(install.DefaultNamespace)
	must(t, leases.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, admin.CoreV1().Secrets(install.DefaultNamespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	return &world{t: t, admin: admin, etcd: etcdtest.Start(t)}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func (w *world) options(name string) Options {
	return Options{
		REST: clustertest.Shared().ControllerRESTConfig(), Name: name, Namespace: install.DefaultNamespace,
		ConfigMap: "workflow-controller-configmap", Workers: 1, WriteTimeout: waitTimeout,
		Etcd:          EtcdOptions{Endpoints: []string{w.etcd.Endpoint()}},
		GossipAddress: "127.0.0.1:0", HTTPAddress: freeAddress(w.t),
		Log: slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("replica", name),
	}
}

// running is a replica inside the test's process.
type running struct {
	w             *world
	name, address string
	stop          func()
}

func (w *world) start(name string, changes ...func(*Options)) *running {
	options := w.options(name)
	for _, change := range changes {
		change(&options)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var done sync.WaitGroup
	done.Go(func() {
		if err := Run(ctx, options); err != nil {
			w.t.Errorf("%s: %v", name, err)
		}
	})
	r := &running{w: w, name: name, address: options.HTTPAddress, stop: func() { cancel(); done.Wait() }}
	w.t.Cleanup(r.stop)
	w.await(name+" to serve", func() bool { code, _ := r.get("/healthz"); return code == http.StatusOK })
	return r
}

// get returns code 0 if there is no reply.
func (r *running) get(path string) (code int, body []byte) {
	response, err := http.Get("http://" + r.address + path)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	must(r.w.t, err)
	return response.StatusCode, body
}

// withMetrics has a replica serve its metrics.
func (w *world) withMetrics(o *Options) {
	providers, err := telemetry.Start(w.t.Context(), "test", o.Name, slog.New(slog.DiscardHandler))
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, providers.Shutdown(context.Background())) })
	o.Metrics = providers.Metrics
}

// reports returns a check that the replica's metrics have that line.
func (r *running) reports(line string) func() bool {
	return func() bool {
		_, body := r.get("/metrics")
		return strings.Contains(string(body), "\n"+line+"\n")
	}
}

func (r *running) status() (status statusReply) {
	_, body := r.get("/status")
	must(r.w.t, json.Unmarshal(body, &status))
	return status
}

func (r *running) awaitWaiting(causes ...string) {
	r.w.t.Helper()
	r.w.await(r.name+" to report "+strings.Join(causes, " and "), func() bool {
		code, body := r.get("/readyz")
		unsaid := func(cause string) bool { return !strings.Contains(string(body), cause) }
		return code == http.StatusServiceUnavailable && !slices.ContainsFunc(causes, unsaid)
	})
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) owners() []install.Owner {
	client, err := kubeclient.New(clustertest.Shared().RESTConfig(), nil)
	must(w.t, err)
	owners, err := install.Owners(w.t.Context(), client, install.DefaultNamespace)
	must(w.t, err)
	return owners
}

// awaitShares waits until the replicas are ready, work level shares of all the shards, and are named in their Leases.
func (w *world) awaitShares(replicas ...*running) (owners []install.Owner) {
	w.t.Helper()
	w.await("level shares", func() bool {
		owners = w.owners()
		total, floor := 0, len(owners)/len(replicas)
		for _, r := range replicas {
			working := r.status().Working
			foreign := func(shard int) bool { return owners[shard].Replica != r.name }
			code, _ := r.get("/readyz")
			if code != http.StatusOK || len(working) < floor || len(working) > floor+1 || slices.ContainsFunc(working, foreign) {
				return false
			}
			total += len(working)
		}
		return total == len(owners)
	})
	return owners
}

// mount writes a Secret's entries to a folder, as a kubelet would.
func (w *world) mount(name string) (folder string) {
	secret, err := w.admin.CoreV1().Secrets(install.DefaultNamespace).Get(w.t.Context(), name, metav1.GetOptions{})
	must(w.t, err)
	folder = w.t.TempDir()
	for entry, data := range secret.Data {
		must(w.t, os.WriteFile(filepath.Join(folder, entry), data, 0o600))
	}
	return folder
}

// onLeases has change see each of a replica's requests for a Lease before it is sent.
func onLeases(change func(*http.Request) *http.Request) func(*Options) {
	return func(o *Options) {
		o.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return leaseTransport{next, change} })
	}
}

type leaseTransport struct {
	next   http.RoundTripper
	change func(*http.Request) *http.Request
}

func (l leaseTransport) WrappedRoundTripper() http.RoundTripper { return l.next }

func (l leaseTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/leases") {
		r = l.change(r)
	}
	return l.next.RoundTrip(r)
}
