//go:build linux

package chaos

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/test/chaos/internal/network"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	// waitTimeout ends a wait that has hung. It allows for a starved machine, and for TCP's back-off after the longest cut.
	waitTimeout = 5 * time.Minute
	// callTimeout bounds a request that is repeated if it fails.
	callTimeout  = 2 * time.Second
	pollInterval = 200 * time.Millisecond
)

// A bed, short for test bed, is everything that runs: the cluster, the network, etcd and the replicas.
type bed struct {
	t *testing.T
	// ctx ends, with the cause, as soon as something has gone wrong in the background.
	ctx  context.Context
	fail context.CancelCauseFunc
	// dir holds logs and records. It is kept if the run fails.
	dir string

	cluster  *local.Cluster
	objects  *objects
	network  *network.Network
	http     *http.Client
	front    *front
	etcd     *ensemble
	replicas []*server
}

// newBed returns once the replicas share the shards.
func newBed(t *testing.T) *bed {
	b := &bed{t: t}
	b.ctx, b.fail = context.WithCancelCause(t.Context())
	b.makeDir()
	var err error
	b.network, err = network.New()
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, b.network.Close()) })
	b.http = &http.Client{Transport: &http.Transport{DialContext: b.network.Dial, DisableKeepAlives: true}}

	b.startCluster()
	b.etcd = b.newEnsemble()
	rig.Check(t, b.etcd.startEmpty())
	b.newReplicas()
	rig.Check(t, b.awaitBalance())
	return b
}

func (b *bed) makeDir() {
	var err error
	b.dir, err = os.MkdirTemp("", "oarlock-chaos-")
	rig.Check(b.t, err)
	b.t.Cleanup(func() {
		if b.t.Failed() {
			b.t.Logf("The logs and records are in %s", b.dir)
		} else {
			rig.Check(b.t, os.RemoveAll(b.dir))
		}
	})
}

func (b *bed) startCluster() {
	var err error
	b.cluster, err = local.Start(b.ctx, local.Options{Dir: b.dir, BinDir: rig.InRepository("bin")})
	rig.Check(b.t, err)
	b.t.Cleanup(func() { rig.Check(b.t, b.cluster.Stop()) })
	go func() {
		<-b.cluster.Failed()
		b.fail(b.cluster.Err())
	}()
	b.objects, err = b.recordObjects()
	rig.Check(b.t, err)

	// Events would be half of the API server's work.
	settings := corev1.ConfigMap("workflow-controller-configmap", local.Namespace).
		WithData(map[string]string{"nodeEvents": "enabled: false", "workflowEvents": "enabled: false"})
	b.apply(settings)
	b.apply(corev1.ConfigMap("limits", metav1.NamespaceDefault).WithData(map[string]string{"s": fmt.Sprint(permitLimit)}))

	b.front, err = newFront(b.newHost(), b.cluster.ControllerRESTConfig(), b.dir)
	rig.Check(b.t, err)
	rig.Check(b.t, b.front.open())
	b.t.Cleanup(func() { _ = b.front.close() }) // A failed run may have left it closed.
}

func (b *bed) apply(config *corev1.ConfigMapApplyConfiguration) {
	configMaps := kubernetes.NewForConfigOrDie(b.cluster.RESTConfig()).CoreV1().ConfigMaps(*config.Namespace)
	_, err := configMaps.Apply(b.ctx, config, metav1.ApplyOptions{FieldManager: "test", Force: true})
	rig.Check(b.t, err)
}

func (b *bed) newHost() *network.Host {
	host, err := b.network.AddHost()
	rig.Check(b.t, err)
	return host
}

func (b *bed) newServer(name, path string) *server {
	s := &server{name: name, path: path, host: b.newHost(), bed: b}
	b.t.Cleanup(func() { rig.Check(b.t, s.stop(syscall.SIGKILL)) })
	return s
}

func (b *bed) file(name string) string { return filepath.Join(b.dir, name) }

func (b *bed) failf(format string, args ...any) { b.fail(fmt.Errorf(format, args...)) }

// await returns nil once the condition holds.
func (b *bed) await(what string, holds func() bool) error {
	for end := time.Now().Add(waitTimeout); !holds(); {
		if time.Now().After(end) {
			return fmt.Errorf("waited %s for %s", waitTimeout, what)
		}
		if err := b.sleep(pollInterval); err != nil {
			return err
		}
	}
	return nil
}

func (b *bed) sleep(length time.Duration) error {
	select {
	case <-time.After(length):
	case <-b.ctx.Done():
	}
	return context.Cause(b.ctx)
}

// now reads the clock behind /proc/uptime. Steps can read it too, and it never jumps.
func now() time.Duration {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // It fails only for a clock that does not exist.
	return time.Duration(uptime.Nano())
}
