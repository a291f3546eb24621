package local

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/deploy/local/internal/bucket"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// Namespace is where Oarlock is installed.
	Namespace = install.DefaultNamespace
	// NodeName names the cluster's one node.
	NodeName = "oarlock-local"
	// HelperImage is the replicas' --helper-image. It is never pulled: the node has both helpers.
	HelperImage = "oarlock.local/helper"

	loopback = "127.0.0.1"
	// gatewayIP is where pods find the API server. It exists only in the node's own network.
	gatewayIP = "10.244.0.1"

	// startTimeout is generous, since a start takes seconds unless the machine is overloaded.
	startTimeout = 3 * time.Minute
	// pollInterval paces the checks for readiness.
	pollInterval = 25 * time.Millisecond
)

// Options shape a cluster. The zero value is a temporary one with a node.
type Options struct {
	// Dir holds the cluster's state and logs, and is reopened if it has been used before.
	// Without it they go to a temporary folder, which Stop removes.
	Dir string
	// Durable is for a cluster that people keep and work with. Every write reaches the disk before it is acknowledged,
	// and kubectl finds the schemas of the built-in kinds. Both slow it down. It needs Dir.
	Durable bool
	// BinDir holds oarlock-kube, oarlock-controller, oarlock-exec and oarlock-io. By default it is the running executable's folder.
	BinDir string
	// NoNode leaves out the node, so that pods stay Pending unless the caller plays that part.
	NoNode bool
	// ImageDir, if set, makes the node pull images, and keep them there. Otherwise containers run this machine's programs.
	ImageDir string
	// Mounts, if not nil, are shown in every container but those of Oarlock's helpers. The pointer keeps Options comparable.
	Mounts *[]Mount
	// FeatureGates is the API server's --feature-gates, such as "ShardedListAndWatch=true".
	FeatureGates string
}

// A Mount shows a file or folder of this machine in containers, in place of any volume that they mount at the same path.
type Mount struct {
	// Source and Target are clean absolute paths.
	Source, Target string
	ReadOnly       bool
}

// A Cluster is a running embedded cluster. Its methods may be called concurrently.
type Cluster struct {
	options     Options
	folder      *folder
	certificate tls.Certificate
	client      kubernetes.Interface
	bucket      *bucket.Bucket
	store       *http.Server

	// running is cancelled, with the cause, when the control plane or the node exits.
	running context.Context
	fail    context.CancelCauseFunc
	stop    func() error

	mu       sync.Mutex
	stopping bool
	parts    []*process // the control plane, then the node
	replicas []*Replica
}

// Start starts the control plane, installs Oarlock's CRDs and RBAC rules, and starts the node. It starts no replica.
// The context bounds the start only: the cluster runs until Stop.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if errUnsupported != nil {
		return nil, errUnsupported
	}
	if options.Durable && options.Dir == "" {
		return nil, errors.New("a durable cluster needs a folder")
	}
	var err error
	if options.BinDir, err = findBinDir(options.BinDir); err != nil {
		return nil, err
	}
	c := &Cluster{options: options}
	if c.folder, err = openFolder(options.Dir); err != nil {
		return nil, err
	}
	c.running, c.fail = context.WithCancelCause(context.Background())
	c.stop = sync.OnceValue(c.shutDown)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the cluster was not ready after %s", startTimeout))
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()

	if err := c.startStore(); err != nil {
		return err
	}
	controlPlane, err := c.startControlPlane()
	if err != nil {
		return err
	}
	c.supervise(controlPlane)
	err = c.furnish(ctx)
	switch {
	case c.Err() != nil:
		return c.Err()
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return controlPlane.explain(fmt.Errorf("%w: %w", context.Cause(ctx), err))
	}
	return err
}

// furnish installs Oarlock and starts the node as soon as the API server serves, while the control plane finishes starting.
func (c *Cluster) furnish(ctx context.Context) error {
	if err := poll(ctx, func() error { return c.checkHealth(ctx, "/readyz/informer-sync") }); err != nil {
		return fmt.Errorf("wait for the API server: %w", err)
	}
	group, parts := errgroup.WithContext(ctx)
	group.Go(func() error { return c.install(parts) })
	if !c.options.NoNode {
		group.Go(func() error { return c.startNode(parts) })
	}
	if err := group.Wait(); err != nil || !c.options.Durable {
		return err
	}
	return c.equipDefaultNamespace(ctx)
}

func findBinDir(dir string) (string, error) {
	if dir != "" {
		return filepath.Abs(dir)
	}
	executable, err := os.Executable()
	return filepath.Dir(executable), err
}

// program returns the path of one of Oarlock's programs.
func (c *Cluster) program(name string) (string, error) {
	path := filepath.Join(c.options.BinDir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s must be in %s (`make build` builds it): %w", name, c.options.BinDir, err)
	}
	return path, nil
}

// supervise makes the end of a process the end of the cluster.
func (c *Cluster) supervise(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parts = append(c.parts, p)
	go c.failAfter(p)
}

// failAfter fails the cluster when a part ends, unless that was stopped or replaced.
func (c *Cluster) failAfter(p *process) {
	<-p.done
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopping && slices.Contains(c.parts, p) {
		c.fail(p.failure())
	}
}

// Failed is closed if the control plane or the node ends before Stop is called.
func (c *Cluster) Failed() <-chan struct{} { return c.running.Done() }

// Err says why Failed is closed, with the end of that process's log. It is nil until then.
func (c *Cluster) Err() error { return context.Cause(c.running) }

// Dir returns the cluster's folder. Its logs folder has a file for each process.
func (c *Cluster) Dir() string { return c.folder.path }

// RESTConfig returns an administrator's access, with no limit on the rate of requests.
func (c *Cluster) RESTConfig() *rest.Config { return c.restConfig(c.folder.AdminToken) }

// ControllerRESTConfig returns the access of a replica, which has only the permissions that the manifests grant.
func (c *Cluster) ControllerRESTConfig() *rest.Config { return c.restConfig(c.folder.ControllerToken) }

// Kubeconfig returns the path of an administrator's kubeconfig.
func (c *Cluster) Kubeconfig() string { return c.folder.state(adminKubeconfig) }

// ControllerKubeconfig returns the path of a replica's kubeconfig.
func (c *Cluster) ControllerKubeconfig() string { return c.folder.state(controllerKubeconfig) }

// PublishKubeconfig tells those who wait for the cluster that it is ready, by copying the administrator's kubeconfig
// to "kubeconfig" in Dir. Stop removes the copy.
func (c *Cluster) PublishKubeconfig() (path string, err error) {
	text, err := os.ReadFile(c.Kubeconfig())
	if err != nil {
		return "", err
	}
	path = filepath.Join(c.folder.path, publishedKubeconfig)
	return path, c.folder.replace(path, text, unsynced)
}

// EtcdEndpoint returns the unix:// URL of etcd, which only this user can reach. Kubernetes keeps its keys under /registry.
func (c *Cluster) EtcdEndpoint() string { return c.folder.socket(etcdSocket) }

// ServingCertificate returns the API server's certificate, with which a proxy or a webhook on 127.0.0.1
// is trusted by whoever trusts the cluster.
func (c *Cluster) ServingCertificate() tls.Certificate { return c.certificate }

// Stop ends the replicas, then every pod, then the control plane, and waits until all are gone.
// It may be called more than once.
func (c *Cluster) Stop() error { return c.stop() }

func (c *Cluster) shutDown() error {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	err := c.folder.unpublish()
	c.stopReplicas()
	for _, part := range slices.Backward(c.parts) {
		part.kill()
	}
	return errors.Join(err, c.stopStore(), c.folder.close())
}

// poll calls check until it succeeds. If time runs out, the error includes the last failure.
func poll(ctx context.Context, check func() error) error {
	var last error
	for {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !sleep.For(ctx, pollInterval) {
			return fmt.Errorf("%w (%w)", last, ctx.Err())
		}
	}
}
