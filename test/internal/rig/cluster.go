package rig

import (
	"cmp"
	"context"
	"errors"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/deploy/local"
)

const replicaCount = 3

// Cluster is a cluster with replicas running, and an administrator's access to it.
type Cluster struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface

	kubeconfig string
	fleet      *Fleet // nil on somebody else's cluster
}

func open(ctx context.Context) (*Cluster, error) {
	c := &Cluster{kubeconfig: os.Getenv("OARLOCK_TEST_KUBECONFIG")}
	if c.kubeconfig != "" {
		return c, c.connect()
	}
	embedded, err := local.Start(ctx, local.Options{BinDir: cmp.Or(os.Getenv("OARLOCK_TEST_BIN"), InRepository("bin"))})
	if err != nil {
		return nil, err
	}
	c.kubeconfig, c.fleet = embedded.Kubeconfig(), &Fleet{cluster: embedded}
	if err = c.connect(); err == nil {
		err = c.fleet.restore(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// Connect returns access to a cluster that the test has started by other means.
func Connect(t *testing.T, kubeconfig string) *Cluster {
	t.Helper()
	c := &Cluster{kubeconfig: kubeconfig}
	Check(t, c.connect())
	return c
}

func (c *Cluster) connect() error {
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if c.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	c.Kube, err = kubernetes.NewForConfig(config)
	return err
}

func (c *Cluster) close() error {
	if c.fleet == nil {
		return nil
	}
	return c.fleet.close()
}

// Kubeconfig returns the file of the administrator's access.
func (c *Cluster) Kubeconfig() string { return c.kubeconfig }

// Embedded reports whether the tests started the cluster themselves. If not, it has a real kubelet.
func (c *Cluster) Embedded() bool { return c.fleet != nil }

// StoredKeys returns the keys with a prefix in the embedded cluster's artifact store.
func (c *Cluster) StoredKeys(t *testing.T, prefix string) []string {
	t.Helper()
	keys, err := c.fleet.cluster.ArtifactKeys(prefix)
	Check(t, err)
	return keys
}

// RestartReplicas replaces the embedded cluster's replicas with ones that have these flags.
func (c *Cluster) RestartReplicas(t *testing.T, args ...string) {
	t.Helper()
	c.fleet.replace(t, args, replicaCount)
}

// Fleet returns the replicas. The test has them to itself, so it must not be parallel. When it ends, three healthy replicas
// are restored. On a cluster that the tests did not start, the test is skipped.
func (c *Cluster) Fleet(t *testing.T) *Fleet {
	t.Helper()
	if !c.Embedded() {
		t.Skip("this needs the replicas' processes and proxies")
	}
	t.Cleanup(func() { Check(t, c.fleet.restore(context.Background())) })
	return c.fleet
}
