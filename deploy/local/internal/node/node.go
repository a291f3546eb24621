//go:build linux

package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"sync"

	corev1 "k8s.io/api/core/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"oarlock.dev/oarlock/deploy/local/internal/pki"
	"oarlock.dev/oarlock/deploy/local/internal/rootfs"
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
	// podSocket, in the scratch folder, leads into the pods' network.
	podSocket = "pods.sock"
)

// Config is all that a node is told.
type Config struct {
	Name string
	// Dir holds logs and volumes.
	Dir string
	// BinDir holds the helpers, which are all that HelperImage stands for. They may be missing.
	BinDir, HelperImage string
	// ImageDir, if set, is where other images are pulled to.
	ImageDir string
	// Mounts are shown in every container but the helpers'.
	Mounts []sandbox.Mount
	// Secrets are in every namespace, by name.
	Secrets  map[string]map[string][]byte
	Gateway  netip.Prefix
	Rootless bool

	APIServer netip.AddrPort
	Token     string
	CA        []byte
	Server    pki.Pair
}

type node struct {
	Config
	client   kubernetes.Interface
	recorder record.EventRecorder
	host     *sandbox.Host
	image    *image
	images   *rootfs.Cache
	// capacity is what a container without limits may use.
	capacity corev1.ResourceList

	pods   corelisters.PodLister
	nodes  corelisters.NodeLister
	claims corelisters.PersistentVolumeClaimLister

	// Counting semaphores.
	room, starts chan struct{}

	mu      sync.Mutex
	workers map[types.UID]*worker
	// changed is closed and replaced when the Node or a PVC changes, which may let a pod be scheduled.
	changed chan struct{}
}

// A SetupError is a failure to set up namespaces or mounts, which a system may forbid.
type SetupError struct{ error }

// Start starts the node, which then runs for as long as this process, and returns once it takes pods.
func Start(ctx context.Context, config Config) error {
	n := &node{
		Config:   config,
		capacity: capacity(),
		images:   &rootfs.Cache{Dir: config.ImageDir},
		room:     make(chan struct{}, maxPods),
		starts:   make(chan struct{}, startsPerCPU*runtime.GOMAXPROCS(0)),
		workers:  map[types.UID]*worker{},
		changed:  make(chan struct{}),
	}
	var err error
	if n.host, err = sandbox.NewHost(sandbox.Options{Scratch: n.scratch(), Gateway: n.Gateway, Rootless: n.Rootless}); err != nil {
		return SetupError{err}
	}
	if n.image, err = newImage(n.scratch("image"), n.BinDir); err != nil {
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
	n.recorder = n.newRecorder(ctx)
	fromPods, err := n.host.Listen(apiPort)
	if err != nil {
		return err
	}
	go carry(fromPods, n.dialAPIServer)
	if err := n.servePodNetwork(); err != nil {
		return err
	}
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

// dialAPIServer leads a pod's connection out of its network. TLS passes through.
func (n *node) dialAPIServer(net.Conn) net.Conn {
	server, _ := net.Dial("tcp", n.APIServer.String()) // The pod sees its connection close.
	return server
}
