//go:build linux

package node

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"oarlock.dev/oarlock/deploy/local/internal/pki"
	"oarlock.dev/oarlock/deploy/local/internal/sandbox"
)

const (
	// maxPods is how many pods run at once; others wait unscheduled. A bridge takes 1,024.
	maxPods = 250
	// startsPerCPU bounds the containers being set up at once. That is mostly kernel work, under shared locks.
	startsPerCPU = 2
	// apiPort is where pods find the API server on the gateway.
	apiPort = 443

	hostIP = "127.0.0.1"
)

// Config is all that a node is told.
type Config struct {
	Name string
	// Dir holds logs and volumes.
	Dir string
	// Helper is the path of oarlock-exec, which may be missing.
	Helper   string
	Gateway  netip.Prefix
	Rootless bool

	APIServer netip.AddrPort
	Token     string
	CA        []byte
	Server    pki.Pair
}

type node struct {
	Config
	client kubernetes.Interface
	host   *sandbox.Host
	image  *image
	// capacity is what a container without limits may use.
	capacity corev1.ResourceList

	pods   corelisters.PodLister
	nodes  corelisters.NodeLister
	claims corelisters.PersistentVolumeClaimLister

	// Counting semaphores.
	room, starts chan struct{}

	mu      sync.Mutex
	workers map[types.UID]*worker
	// changed is closed and replaced when the Node or a claim changes, which may let a pod be scheduled.
	changed chan struct{}
}

// A SetupError is a failure to set up namespaces or mounts, which a system may forbid.
type SetupError struct{ error }

// Start starts the node, which then runs for as long as this process, and returns once it takes pods.
func Start(ctx context.Context, config Config) error {
	n := &node{
		Config:   config,
		capacity: capacity(),
		room:     make(chan struct{}, maxPods),
		starts:   make(chan struct{}, startsPerCPU*runtime.GOMAXPROCS(0)),
		workers:  map[types.UID]*worker{},
		changed:  make(chan struct{}),
	}
	var err error
	if n.host, err = sandbox.NewHost(sandbox.Options{Scratch: n.scratch(), Gateway: n.Gateway, Rootless: n.Rootless}); err != nil {
		return SetupError{err}
	}
	if n.image, err = newImage(n.scratch("image"), n.Helper); err != nil {
		return err
	}
	n.client, err = kubernetes.NewForConfig(&rest.Config{
		Host:            "https://" + n.APIServer.String(),
		BearerToken:     n.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: n.CA},
		ContentConfig:   rest.ContentConfig{ContentType: kuberuntime.ContentTypeProtobuf},
		UserAgent:       "oarlock-node",
		WarningHandler:  rest.NoWarnings{},
		QPS:             -1, // Each worker has one request in flight at most.
	})
	if err != nil {
		return err
	}
	fromPods, err := n.host.Listen(apiPort)
	if err != nil {
		return err
	}
	go n.forwardToAPIServer(fromPods)
	logPort, err := n.serveLogs()
	if err != nil {
		return err
	}
	if err := n.register(ctx, logPort); err != nil {
		return fmt.Errorf("register the node: %w", err)
	}
	return n.watch(ctx)
}

// scratch names a file in memory, which ends with the node.
func (n *node) scratch(names ...string) string {
	return filepath.Join(n.Dir, "scratch", filepath.Join(names...))
}

func (n *node) podDir(uid types.UID) string   { return filepath.Join(n.Dir, "pods", string(uid)) }
func (n *node) claimDir(uid types.UID) string { return filepath.Join(n.Dir, "claims", string(uid)) }

// watch fills the caches, and only then lets a pod be scheduled.
func (n *node) watch(ctx context.Context) error {
	factory := informers.NewSharedInformerFactoryWithOptions(n.client, 0, informers.WithTransform(dropManagedFields))
	core := factory.Core().V1()
	n.pods, n.nodes, n.claims = core.Pods().Lister(), core.Nodes().Lister(), core.PersistentVolumeClaims().Lister()
	factory.Start(ctx.Done())
	pods, nodes, claims := core.Pods().Informer(), core.Nodes().Informer(), core.PersistentVolumeClaims().Informer()
	if !cache.WaitFor(ctx, "", pods.HasSyncedChecker(), nodes.HasSyncedChecker(), claims.HasSyncedChecker()) {
		return ctx.Err()
	}
	removeStrays(n.podDir(""), pods.GetStore())
	removeStrays(n.claimDir(""), claims.GetStore())

	if _, err := nodes.AddEventHandler(handler(func(*corev1.Node, bool) { n.reconsider() }, func(*corev1.Node) {})); err != nil {
		return err
	}
	if _, err := claims.AddEventHandler(handler(func(claim *corev1.PersistentVolumeClaim, _ bool) { n.provision(ctx, claim) }, n.reclaim)); err != nil {
		return err
	}
	_, err := pods.AddEventHandler(handler(func(pod *corev1.Pod, found bool) { n.podChanged(ctx, pod, found) }, n.podDeleted))
	return err
}

// handler adapts two functions to an informer. The first is also told whether the object was there from the start.
func handler[T metav1.Object](changed func(object T, found bool), deleted func(T)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, found bool) { changed(object.(T), found) },
		UpdateFunc: func(old, object any) {
			if old.(T).GetUID() != object.(T).GetUID() {
				deleted(old.(T))
			}
			changed(object.(T), false)
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			deleted(object.(T))
		},
	}
}

func dropManagedFields(object any) (any, error) {
	object.(metav1.Object).SetManagedFields(nil)
	return object, nil
}

// removeStrays removes the folders of objects that were deleted while the node was not running.
func removeStrays(dir string, objects cache.Store) {
	live := map[string]bool{}
	for _, object := range objects.List() {
		live[string(object.(metav1.Object).GetUID())] = true
	}
	entries, _ := os.ReadDir(dir) // A new node has none.
	for _, entry := range entries {
		if !live[entry.Name()] {
			remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func remove(path string) {
	if err := os.RemoveAll(path); err != nil {
		slog.Warn("Cannot remove a folder", "error", err)
	}
}

func (n *node) podChanged(ctx context.Context, pod *corev1.Pod, found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[pod.UID]; w != nil {
		w.update(pod)
		return
	}
	w := newWorker(ctx, n, pod)
	n.workers[pod.UID] = w
	go w.work(found && pod.Spec.NodeName != "")
}

func (n *node) podDeleted(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.workers[pod.UID].podGone()
	delete(n.workers, pod.UID)
}

// reconsider has every unschedulable pod looked at again.
func (n *node) reconsider() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *node) nextChange() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

// forwardToAPIServer carries pods' connections out of their network. TLS passes through.
func (n *node) forwardToAPIServer(listener net.Listener) {
	for {
		pod, err := listener.Accept()
		if err != nil {
			slog.Warn("Cannot accept a pod's connection", "error", err)
			time.Sleep(time.Second)
			continue
		}
		go func() {
			defer pod.Close()
			server, err := net.Dial("tcp", n.APIServer.String())
			if err != nil {
				return
			}
			// Either side's error means only that the connection has ended.
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, pod)
			}()
			_, _ = io.Copy(pod, server)
		}()
	}
}

// retry calls try until it succeeds, and reports whether it did before the context ended.
// It tries at once, and then at most every few seconds.
func retry(ctx context.Context, try func() error) bool {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 3 * time.Second, Steps: 10, Jitter: 0.2}
	for ctx.Err() == nil {
		err := try()
		if err == nil {
			return true
		}
		slog.Info("Trying again", "error", err)
		sleep(ctx, backoff.Step())
	}
	return false
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
