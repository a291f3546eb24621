package host

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/clustertest"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/locks"
	"oarlock.dev/oarlock/controller/internal/reconciler"
	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/controller/internal/replica/settings"
	"oarlock.dev/oarlock/controller/internal/replica/watchdog"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/lease"
)

// waitTimeout is reached only by a test that fails.
const waitTimeout = 90 * time.Second

func TestMain(m *testing.M) {
	clustertest.FeatureGates = "ShardedListAndWatch=true"
	clustertest.Run(m)
}

// A rig is a namespace of its own, in which a test starts hosts.
type rig struct {
	*testing.T
	namespace string
	config    *rest.Config
	admin     kubernetes.Interface
	kube      *store.Kube
	// intercept, if set, sees each request of a host first. An error takes the place of the reply.
	intercept func(*http.Request) error
	session   *lease.Session
	permits   *locks.Cache
	epoch     int64

	mu  sync.Mutex
	log strings.Builder
}

var namespaces atomic.Int32

func newRig(t *testing.T) *rig {
	t.Parallel()
	b := &rig{T: t}
	b.config = clustertest.SharedConfig()
	b.admin = kubernetes.NewForConfigOrDie(b.config)
	var err error
	b.kube, err = store.NewCommandKube(b.config)
	b.check(err)
	b.namespace = b.newNamespace()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(b.logged())
		}
	})
	return b
}

func (b *rig) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *rig) newNamespace() string {
	name := fmt.Sprint("test-", namespaces.Add(1))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := b.admin.CoreV1().Namespaces().Create(b.Context(), namespace, metav1.CreateOptions{})
	b.check(err)
	return name
}

func (b *rig) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Write takes the hosts' log.
func (b *rig) Write(record []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.Write(record)
}

func (b *rig) logged() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.String()
}

type intercepting struct {
	*rig
	next http.RoundTripper
}

func (i intercepting) RoundTrip(request *http.Request) (*http.Response, error) {
	if i.intercept != nil {
		if err := i.intercept(request); err != nil {
			return nil, err
		}
	}
	return i.next.RoundTrip(request)
}

// start runs a host of the rig's namespace, with one shard and one worker, until the test ends.
func (b *rig) start(change func(*Options)) *Host {
	authenticated, err := rest.TransportFor(b.config)
	b.check(err)
	transport := &replica.Transport{Next: authenticated, Timeouts: replica.NewWriteTimeouts(waitTimeout, 0)}
	kube, err := store.NewKube(b.config, &http.Client{Transport: intercepting{b, transport}})
	b.check(err)
	log := slog.New(slog.NewTextHandler(b, nil))
	options := Options{
		Replica: "test", Shards: 1, Workers: 1, Watchdog: watchdog.New(0), UpSince: time.Now(), Log: log,
		Settings: &settings.Store{
			Kube: kube, Flags: config.Settings{ArgoNamespace: b.namespace}, ConfigMap: "settings", ManagedNamespace: b.namespace, Log: log,
		},
	}
	change(&options)
	b.check(options.Settings.Load(b.Context()))
	h := New(options)
	var run sync.WaitGroup
	run.Go(func() { h.Run(b.Context()) })
	run.Go(func() { h.env.events.Run(b.Context()) })
	b.Cleanup(run.Wait)
	return h
}

// inTerm is a key in the context of each request that is made for a term.
type inTerm struct{}

// work begins a term of a shard. The function that it returns aborts the term, and waits for its end.
func (b *rig) work(h *Host, shard int) (abort func()) {
	if b.session == nil {
		var err error
		client := etcdtest.Start(b).Client()
		b.await("a session", func() bool {
			b.session, err = lease.Open(b.Context(), client, "/test", time.Hour, lease.Profile{Name: "test"})
			return err == nil
		})
		b.permits = locks.NewCache(b.session, h.options.Shards)
		go b.session.Mirror(b.permits.Apply)
		b.Cleanup(func() { _ = b.session.Close() }) // Its etcd stops next.
	}
	var claim lease.Claim
	b.await("a claim", func() (ok bool) {
		var err error
		claim, err = b.session.Claim(b.Context(), shard)
		return err == nil
	})
	b.epoch++
	term := reconciler.Term{
		Shard: shard, Epoch: b.epoch, LeaseUID: "lease", Permits: b.permits.ForShard(shard, claim),
		Current: func(context.Context) (bool, error) { return true, nil },
	}
	ctx, cancel := context.WithCancel(context.WithValue(b.Context(), inTerm{}, true))
	var ended atomic.Bool
	go func() {
		_ = h.RunShard(ctx, term, nil, func() {}) // It is only ever cancelled.
		ended.Store(true)
	}()
	abort = func() {
		cancel()
		b.await("the end of the term", ended.Load)
	}
	b.Cleanup(abort)
	return abort
}

// create makes an object from its other fields, as JSON. Marks are more of its metadata, after a comma.
func (b *rig) create(kind, name, marks, fields string) {
	b.Helper()
	body := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q %s}, %s}`, api.APIVersion, kind, name, marks, fields)
	b.check(b.admin.CoreV1().RESTClient().Post().AbsPath("/apis", api.APIVersion, "namespaces", b.namespace, strings.ToLower(kind)+"s").
		SetHeader("Content-Type", "application/json").Body(body).Do(b.Context()).Error())
}

func (b *rig) get(resource store.Resource, name string) *store.Object {
	b.Helper()
	o, err := b.kube.Get(b.Context(), resource, b.namespace, name)
	b.check(err)
	return o
}

func (b *rig) awaitPhase(name string, phase api.Phase) {
	b.Helper()
	b.await(name+" to be "+string(phase), func() bool { return b.get(store.Workflows, name).Labels[api.LabelPhase] == string(phase) })
}

// events returns a namespace's Events of one reason.
func (b *rig) events(namespace, reason string) []corev1.Event {
	list, err := b.admin.CoreV1().Events(namespace).List(b.Context(), metav1.ListOptions{})
	b.check(err)
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.Reason != reason })
}

const instantSpec = `"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]`

// expectService waits for a new workflow to succeed.
func (b *rig) expectService(name string) {
	b.Helper()
	b.create("Workflow", name, "", `"spec": {`+instantSpec+"}")
	b.awaitPhase(name, api.Succeeded)
}
