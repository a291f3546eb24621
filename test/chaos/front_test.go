//go:build linux

package chaos

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/test/chaos/internal/network"
)

// front is the API server's address in the test network. It forwards connections, as a load balancer would.
type front struct {
	host              *network.Host
	address, upstream string
	kubeconfig        string
	listener          net.Listener
}

// newFront returns a closed front, and writes a kubeconfig for using it with the given access.
func newFront(host *network.Host, access *rest.Config, dir string) (*front, error) {
	upstream, err := url.Parse(access.Host)
	if err != nil {
		return nil, err
	}
	f := &front{host: host, address: host.IP.String() + ":6443", upstream: upstream.Host, kubeconfig: filepath.Join(dir, "front.kubeconfig")}
	ca := filepath.Join(dir, "front.crt")
	if err := os.WriteFile(ca, access.CAData, 0o600); err != nil {
		return nil, err
	}
	return f, os.WriteFile(f.kubeconfig, fmt.Appendf(nil, `{current-context: front,
  clusters: [{name: front, cluster: {server: "https://%s", tls-server-name: localhost, certificate-authority: %q}}],
  users: [{name: front, user: {token: %q}}], contexts: [{name: front, context: {cluster: front, user: front}}]}`,
		f.address, ca, access.BearerToken), 0o600)
}

func (f *front) open() error {
	return f.host.Do(func() (err error) {
		if f.listener, err = net.Listen("tcp4", f.address); err == nil {
			go f.accept(f.listener)
		}
		return err
	})
}

// close refuses new connections.
func (f *front) close() error { return f.listener.Close() }

func (f *front) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			server, err := net.Dial("tcp4", f.upstream)
			if err != nil {
				client.Close()
				return
			}
			go relay(server, client)
			relay(client, server)
		}()
	}
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // However it ends, the other side sees its connection close.
	to.Close()
}
