// Package etcdtest runs a real etcd inside a test.
package etcdtest

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const startTimeout = time.Minute

// A Server is an etcd of one member, on a Unix socket.
type Server struct {
	t         testing.TB
	folder    string
	configure []func(*embed.Config)
	etcd      *embed.Etcd
}

// Start returns a running server, which stops when the test ends.
func Start(t testing.TB, configure ...func(*embed.Config)) *Server {
	t.Helper()
	folder, err := os.MkdirTemp("", "etcd") // The test's own folder can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, folder: folder, configure: configure}
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(folder)
	})
	s.StartEmpty()
	return s
}

// StartEmpty starts a stopped server again, at the same endpoint and with no data.
func (s *Server) StartEmpty() {
	s.t.Helper()
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync = filepath.Join(s.folder, "data"), true
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.TickMs, config.ElectionMs = 10, 100
	config.ListenClientUrls = []url.URL{{Scheme: "unix", Path: filepath.Join(s.folder, "client")}}
	config.ListenPeerUrls = []url.URL{{Scheme: "unix", Path: filepath.Join(s.folder, "peer")}}
	for _, configure := range s.configure {
		configure(config)
	}
	err := os.RemoveAll(config.Dir)
	if err == nil {
		s.etcd, err = embed.StartEtcd(config)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
	case <-time.After(startTimeout):
		s.t.Fatal("etcd did not start")
	}
}

// Stop stops the server, if it is running, without waiting for its clients.
func (s *Server) Stop() {
	if s.etcd != nil {
		s.etcd.Server.HardStop()
		s.etcd.Close()
		s.etcd = nil
	}
}

// MutualTLS makes a server listen at HOST:PORT, for clients with a certificate from the authority.
func MutualTLS(address, caFile, certFile, keyFile string) func(*embed.Config) {
	return func(config *embed.Config) {
		config.ListenClientUrls = []url.URL{{Scheme: "https", Host: address}}
		config.ClientTLSInfo = transport.TLSInfo{TrustedCAFile: caFile, CertFile: certFile, KeyFile: keyFile, ClientCertAuth: true}
	}
}

// Endpoint is the server's URL, unless it was configured to listen elsewhere.
func (s *Server) Endpoint() string { return "unix://" + filepath.Join(s.folder, "client") }

// Client returns a client that is closed when the test ends.
func (s *Server) Client() *clientv3.Client {
	s.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{s.Endpoint()}, Logger: zap.NewNop()})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { client.Close() })
	return client
}
