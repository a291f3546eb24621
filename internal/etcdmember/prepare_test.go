package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"oarlock.dev/oarlock/internal/install"
)

// waitTimeout only ends a test that has hung.
const waitTimeout = 2 * time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A member is one of three real servers on loopback.
type member struct {
	Options
	data, clientURL string
	identity        security
	etcd            *embed.Etcd
}

func freeURLs(t *testing.T, count int) (urls []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		urls = append(urls, "https://"+listener.Addr().String())
	}
	return urls
}

func newMembers(t *testing.T) (members []*member) {
	t.Parallel()
	folder, urls := t.TempDir(), freeURLs(t, 6)
	secret, err := install.NewCertificate([]string{"127.0.0.1"})
	must(t, err)
	for name, content := range secret {
		must(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	for i := range 3 {
		m := &member{data: filepath.Join(folder, fmt.Sprint(i)), clientURL: urls[3+i]}
		m.identity = security{CertFile: folder + "/tls.crt", KeyFile: folder + "/tls.key", TrustedCAFile: folder + "/ca.crt"}
		m.Options = Options{File: m.data + ".yaml", Patience: time.Hour, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
		m.Config = fmt.Sprintf(`name: m%d
data-dir: %s
initial-cluster: m0=%s,m1=%s,m2=%s
listen-peer-urls: %[6]s
initial-advertise-peer-urls: %[6]s
listen-client-urls: %[7]s
advertise-client-urls: %[7]s
unsafe-no-fsync: true
log-level: error
peer-transport-security: &tls {cert-file: %[8]s/tls.crt, key-file: %[8]s/tls.key, trusted-ca-file: %[8]s/ca.crt, client-cert-auth: true}
client-transport-security: *tls`, i, m.data, urls[0], urls[1], urls[2], urls[i], m.clientURL, folder)
		t.Cleanup(m.stop)
		members = append(members, m)
	}
	return members
}

// run does what the member's pod does, and returns once it serves. Like the kubelet, it starts etcd again if that fails.
func (m *member) run(ctx context.Context) error {
	if err := Prepare(ctx, m.Options); err != nil {
		return err
	}
	config, err := embed.ConfigFromFile(m.File)
	if err != nil {
		return err
	}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	for m.etcd, err = embed.StartEtcd(config); err != nil; m.etcd, err = embed.StartEtcd(config) {
		if ctx.Err() != nil {
			return err
		}
		time.Sleep(askEvery)
	}
	select {
	case <-m.etcd.Server.ReadyNotify():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *member) stop() {
	if m.etcd != nil {
		m.etcd.Server.HardStop()
		m.etcd.Close()
		m.etcd = nil
	}
}

func (m *member) lose(t *testing.T) {
	m.stop()
	must(t, os.RemoveAll(m.data))
}

// runFor runs members side by side, and returns what became of each.
func runFor(t *testing.T, limit time.Duration, members ...*member) []error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	errs := make([]error, len(members))
	var running sync.WaitGroup
	for i, m := range members {
		running.Go(func() { errs[i] = m.run(ctx) })
	}
	running.Wait()
	return errs
}

func start(t *testing.T, members ...*member) {
	t.Helper()
	must(t, errors.Join(runFor(t, waitTimeout, members...)...))
}

// expectToWait fails the test if one of the members starts etcd.
func expectToWait(t *testing.T, members ...*member) {
	t.Helper()
	for i, err := range runFor(t, 6*askEvery, members...) {
		if !errors.Is(err, context.DeadlineExceeded) || members[i].etcd != nil {
			t.Fatalf("%s did not wait: %v", members[i].data, err)
		}
	}
}

func (m *member) client(t *testing.T) *clientv3.Client {
	identity, err := m.identity.info().ClientConfig()
	must(t, err)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{m.clientURL}, TLS: identity, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (m *member) store(t *testing.T) {
	t.Helper()
	_, err := m.client(t).Put(t.Context(), "key", "value")
	must(t, err)
}

// expect checks that the member is one of three, and whether it has what was stored.
func (m *member) expect(t *testing.T, stored bool) {
	t.Helper()
	reply, err := m.client(t).Get(t.Context(), "key")
	must(t, err)
	if voters := m.etcd.Server.Cluster().Members(); len(voters) != 3 || stored != (reply.Count == 1) {
		t.Fatalf("%s is one of %d members, and has %v", m.data, len(voters), reply.Kvs)
	}
}

func TestALostMemberIsReplacedEachTime(t *testing.T) {
	members := newMembers(t)
	start(t, members...)
	members[0].store(t)
	for _, m := range []*member{members[0], members[0], members[1]} {
		old := m.etcd.Server.MemberID()
		m.lose(t)
		start(t, m)
		m.expect(t, true)
		if m.etcd.Server.MemberID() == old {
			t.Fatal("a member that has forgotten its votes kept its identity")
		}
	}
}

func TestAReplacementThatWasCutShortGoesOn(t *testing.T) {
	members := newMembers(t)
	start(t, members...)
	members[0].store(t)
	lost, old := members[2], members[2].etcd.Server.MemberID()
	lost.lose(t)
	for deadline := time.Now().Add(waitTimeout); members[0].etcd.Server.Cluster().Member(old) != nil; time.Sleep(askEvery) {
		ctx, cancel := context.WithTimeout(t.Context(), rejoinTimeout)
		_, err := members[0].client(t).MemberRemove(ctx, uint64(old))
		if cancel(); time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	// This adds the member, and then the pod is lost once more before etcd starts.
	must(t, Prepare(t.Context(), lost.Options))
	start(t, lost)
	lost.expect(t, true)
}

func TestMembersWithDataWaitForNobody(t *testing.T) {
	members := newMembers(t)
	start(t, members...)
	members[0].store(t)
	for _, m := range members {
		m.stop()
	}
	members[0].lose(t)
	members[0].Patience = 0
	expectToWait(t, members[0])
	must(t, Prepare(t.Context(), members[1].Options))
	start(t, members...)
	members[0].expect(t, true)
}

func TestTwoLostMembersFoundNoClusterBesideTheThird(t *testing.T) {
	members := newMembers(t)
	start(t, members...)
	members[0].store(t)
	for _, m := range members[:2] {
		m.lose(t)
		m.Patience = 0
	}
	expectToWait(t, members[:2]...)
	members[2].lose(t)
	start(t, members...)
	members[2].expect(t, false)
}

func TestAMajorityFoundsAClusterOnceItsPatienceEnds(t *testing.T) {
	members := newMembers(t)
	expectToWait(t, members[:2]...)
	members[0].Patience, members[1].Patience = time.Second, time.Second
	start(t, members[:2]...)
	members[0].store(t)
	start(t, members[2])
	members[2].expect(t, true)
}

func TestABadConfigurationIsRefused(t *testing.T) {
	for config, want := range map[string]string{
		"":            "it has no data-dir",
		"name: [a":    "yaml",
		"data-dir: x": "initial-cluster",
		"{data-dir: x, name: a, initial-cluster: 'b=https://b:1'}": `one URL for "a"`,
	} {
		if err := Prepare(t.Context(), Options{Config: config}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", config, err, want)
		}
	}
}
