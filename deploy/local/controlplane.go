package local

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// Files in the state folder.
const (
	adminKubeconfig      = "admin.kubeconfig"
	controllerKubeconfig = "controller.kubeconfig"
	etcdSocket           = "etcd.sock"
)

// startControlPlane starts oarlock-kube. Requests can be sent at once: they wait in the socket until it serves.
func (c *Cluster) startControlPlane() (*process, error) {
	socket, err := c.listen()
	if err != nil {
		return nil, fmt.Errorf("open the API server's port: %w", err)
	}
	defer socket.Close()
	if err := c.prepareAccess(); err != nil {
		return nil, err
	}
	return c.runControlPlane(socket)
}

func (c *Cluster) runControlPlane(socket *os.File) (*process, error) {
	program, err := c.program("oarlock-kube")
	if err != nil {
		return nil, err
	}
	args, err := c.controlPlaneArgs()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.ExtraFiles = []*os.File{socket}
	return startProcess("oarlock-kube", cmd, c.folder.log("oarlock-kube"))
}

// RestartControlPlane kills the API server and its etcd, starts them again on the same data and port, and waits until
// they serve. Pods and replicas run on meanwhile.
func (c *Cluster) RestartControlPlane(ctx context.Context) error {
	if err := c.replaceControlPlane(); err != nil {
		return fmt.Errorf("restart the control plane: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	err := poll(ctx, func() error { return c.checkHealth(ctx, "/readyz") })
	return cmp.Or(c.Err(), err)
}

func (c *Cluster) replaceControlPlane() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return errors.New("the cluster is stopped")
	}
	c.parts[0].kill()
	socket, _, err := listenOn(c.folder.Port)
	if err != nil {
		return err
	}
	defer socket.Close()
	p, err := c.runControlPlane(socket)
	if err != nil {
		return err
	}
	c.parts[0] = p
	go c.failAfter(p)
	return nil
}

// listen opens the port that the folder last used, so that copies of its kubeconfig stay valid, or else any port.
func (c *Cluster) listen() (socket *os.File, err error) {
	if socket, c.folder.Port, err = listenOn(c.folder.Port); err != nil {
		socket, c.folder.Port, err = listenOn(0)
	}
	return socket, err
}

func listenOn(port int) (socket *os.File, bound int, err error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.ParseIP(loopback), Port: port})
	if err != nil {
		return nil, 0, err
	}
	defer listener.Close()
	socket, err = listener.File()
	return socket, listener.Addr().(*net.TCPAddr).Port, err
}

// prepareAccess saves the credentials, and sets up every way in for clients.
func (c *Cluster) prepareAccess() (err error) {
	server := c.folder.Credentials.Server
	if c.certificate, err = tls.X509KeyPair(server.Cert, server.Key); err != nil {
		return fmt.Errorf("%s is damaged: %w", c.folder.state(recordFile), err)
	}
	config := c.RESTConfig()
	config.ContentType = runtime.ContentTypeProtobuf
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	return errors.Join(
		c.folder.save(c.options.Durable),
		c.writeKubeconfig(c.Kubeconfig(), c.RESTConfig()),
		c.writeKubeconfig(c.ControllerKubeconfig(), c.ControllerRESTConfig()),
	)
}

// controlPlaneArgs writes the files that oarlock-kube reads, and returns its arguments.
func (c *Cluster) controlPlaneArgs() ([]string, error) {
	var errs []error
	file := func(name string, text []byte) string {
		errs = append(errs, os.WriteFile(c.folder.state(name), text, 0o600))
		return c.folder.state(name)
	}
	// Tokens, since the API server would verify a client certificate anew for each request.
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n", c.folder.AdminToken)
	tokens = fmt.Appendf(tokens, "%s,system:serviceaccount:%s:%s,controller,\"system:serviceaccounts,system:serviceaccounts:%[2]s\"\n",
		c.folder.ControllerToken, Namespace, install.ServiceAccount)
	credentials := c.folder.Credentials
	ca, serviceAccountKey := file("ca.crt", credentials.CA), file("service-account.key", credentials.ServiceAccountKey)
	args := []string{
		"--etcd-dir=" + c.folder.state("etcd"),
		"--etcd-endpoint=" + c.EtcdEndpoint(),
		"--fsync=" + strconv.FormatBool(c.options.Durable),
		"--root-ca-file=" + ca,
		"--openapi=" + strconv.FormatBool(c.options.Durable),
		"--",
		"--token-auth-file=" + file("tokens.csv", tokens),
		"--tls-cert-file=" + file("server.crt", credentials.Server.Cert),
		"--tls-private-key-file=" + file("server.key", credentials.Server.Key),
		"--service-account-key-file=" + serviceAccountKey,
		"--service-account-signing-key-file=" + serviceAccountKey,
		"--kubelet-certificate-authority=" + ca,
		"--kubelet-client-certificate=" + file("client.crt", credentials.Client.Cert),
		"--kubelet-client-key=" + file("client.key", credentials.Client.Key),
	}
	if c.options.FeatureGates != "" {
		args = append(args, "--feature-gates="+c.options.FeatureGates)
	}
	return args, errors.Join(errs...)
}

func (c *Cluster) apiAddress() string {
	return net.JoinHostPort(loopback, strconv.Itoa(c.folder.Port))
}

func (c *Cluster) restConfig(token string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.apiAddress(),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.folder.Credentials.CA},
		QPS:             -1,
	}
}

func (c *Cluster) writeKubeconfig(path string, access *rest.Config) error {
	text, err := clientcmd.Write(kubeclient.Kubeconfig("oarlock-local", "default", access))
	if err != nil {
		return err
	}
	return c.folder.replace(path, text, unsynced)
}

// slowHook sleeps for a second before it makes two priority classes, which no workflow needs at the start.
const slowHook = "poststarthook/scheduling/bootstrap-system-priority-classes"

func (c *Cluster) checkHealth(ctx context.Context, path string) error {
	return c.client.Discovery().RESTClient().Get().AbsPath(path).Param("exclude", slowHook).MaxRetries(0).Do(ctx).Error()
}
