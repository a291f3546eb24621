//go:build linux

package multinode

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// controlPlaneIP is the address of the Service "kubernetes", so pods reach the API server with no kube-proxy. DNS is there too.
const controlPlaneIP = "10.96.0.1"

// The control plane's timers, in seconds. With Kubernetes' own, a silent node's pods are evicted after six minutes.
const (
	nodeLeaseSeconds   = "8"
	nodeMonitorSeconds = "2"
	nodeGraceSeconds   = "14"
	tolerationSeconds  = "6"
)

// A Cluster is a control plane and its nodes.
type Cluster struct {
	Nodes  []*Node
	folder string
}

// Start returns a cluster whose nodes are ready. It may be called once, in a program that is Isolated.
func Start(nodes int) (*Cluster, error) {
	if !Isolated() {
		return nil, errors.New("a cluster would change this machine's network: call Isolate first")
	}
	c := &Cluster{folder: os.Getenv(folderVariable)}
	favour(c.cgroup("system"))
	if err := errors.Join(os.Mkdir(c.state(), 0o755), os.Mkdir(c.log(), 0o755), setUpRouter(), c.writeCredentials()); err != nil {
		return nil, err
	}
	if err := c.startControlPlane(); err != nil {
		return nil, err
	}
	for number := 1; number <= nodes; number++ {
		n := &Node{Name: fmt.Sprint("node-", number), cluster: c, link: link(number)}
		if err := n.PowerOn(); err != nil {
			return nil, err
		}
		c.Nodes = append(c.Nodes, n)
	}
	if err := c.loadBasics(); err != nil {
		return nil, err
	}
	for _, n := range c.Nodes {
		if err := n.AwaitReady(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Kubeconfig returns the file of the administrator's access.
func (c *Cluster) Kubeconfig() string { return c.state("kubeconfig") }

// NewVolume returns an empty folder that any user on any node can write.
func (c *Cluster) NewVolume() (string, error) {
	folder, err := os.MkdirTemp(c.state(), "volume-")
	return folder, errors.Join(err, os.Chmod(folder, 0o777))
}

func (c *Cluster) cgroup(part string) string { return filepath.Base(c.folder) + "." + part }

func (c *Cluster) state(path ...string) string {
	return filepath.Join(c.folder, "state", filepath.Join(path...))
}

func (c *Cluster) log(path ...string) string {
	return filepath.Join(c.folder, "logs", filepath.Join(path...))
}

func (c *Cluster) writeCredentials() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", []net.IP{net.ParseIP(controlPlaneIP)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	const name = "admin"
	access := &rest.Config{Host: "https://" + controlPlaneIP, BearerToken: rand.Text(), TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	return errors.Join(
		os.WriteFile(c.state("tls.crt"), certificate, 0o600),
		os.WriteFile(c.state("tls.key"), key, 0o600),
		os.WriteFile(c.state("signing.key"), signingKey, 0o600),
		os.WriteFile(c.state("tokens.csv"), []byte(strings.Join([]string{access.BearerToken, name, name, "system:masters\n"}, ",")), 0o600),
		clientcmd.WriteToFile(kubeclient.Kubeconfig(name, "", access), c.Kubeconfig()),
	)
}

func (c *Cluster) startControlPlane() error {
	corefile := fmt.Sprintf(". {\n bind %s\n kubernetes cluster.local in-addr.arpa {\n  kubeconfig %s\n }\n}\n",
		controlPlaneIP, c.Kubeconfig())
	err := errors.Join(
		os.WriteFile(c.state("Corefile"), []byte(corefile), 0o600),
		startServer(c.log(), "etcd", "--data-dir="+c.state("etcd"), "--unsafe-no-fsync", "--log-level=warn"),
		startServer(c.log(), "kube-apiserver",
			"--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+controlPlaneIP, "--secure-port=443",
			"--service-cluster-ip-range="+controlPlaneIP+"/24", "--endpoint-reconciler-type=none",
			"--tls-cert-file="+c.state("tls.crt"), "--tls-private-key-file="+c.state("tls.key"),
			"--authorization-mode=RBAC", "--token-auth-file="+c.state("tokens.csv"), "--kubelet-preferred-address-types=InternalIP",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+c.state("signing.key"), "--service-account-signing-key-file="+c.state("signing.key"),
			"--default-not-ready-toleration-seconds="+tolerationSeconds, "--default-unreachable-toleration-seconds="+tolerationSeconds),
	)
	if err != nil {
		return err
	}
	// The controller manager gives up on an API server that is slow to start.
	if err := await("the API server", func() error { return c.kubectl("get", "--raw", "/readyz") }); err != nil {
		return err
	}
	client := []string{"--kubeconfig=" + c.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		startServer(c.log(), "kube-scheduler", client...),
		startServer(c.log(), "kube-controller-manager", append(client,
			"--root-ca-file="+c.state("tls.crt"), "--service-account-private-key-file="+c.state("signing.key"),
			"--flex-volume-plugin-dir="+c.state("volume-plugins"), "--pvclaimbinder-sync-period=1s",
			"--node-monitor-period="+nodeMonitorSeconds+"s", "--node-monitor-grace-period="+nodeGraceSeconds+"s")...),
		startServer(c.log(), "coredns", "-conf", c.state("Corefile")),
	)
}

func (c *Cluster) kubectl(args ...string) error {
	return run("kubectl", append([]string{"--kubeconfig", c.Kubeconfig(), "--cache-dir", c.state("cache")}, args...)...)
}

// startServer starts a program that runs until its PID namespace ends, and logs to a file in a folder.
func startServer(logs, program string, args ...string) error {
	log, err := os.OpenFile(filepath.Join(logs, program+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command(program, args...)
	server.Stdout, server.Stderr = log, log
	return server.Start()
}

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}

// await repeats an attempt until it succeeds.
func await(what string, attempt func() error) error {
	const timeout, pause = 3 * time.Minute, 500 * time.Millisecond
	for end := time.Now().Add(timeout); ; time.Sleep(pause) {
		err := attempt()
		if err == nil {
			return nil
		}
		if time.Now().After(end) {
			return fmt.Errorf("waited %s for %s: %w", timeout, what, err)
		}
	}
}
