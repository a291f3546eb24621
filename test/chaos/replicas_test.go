//go:build linux

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	// The first replicas are never stopped, so that a leak has the whole run to show in.
	survivorCount = 2
	// usualReplicas run between faults, and divide the shards evenly.
	usualReplicas = 4
	usualShare    = install.DefaultShards / usualReplicas
	mostReplicas  = 5

	httpPort   = ":6060"
	stacksPath = "/debug/pprof/goroutine?debug=2"
)

func (b *bed) newReplicas() {
	for i := range mostReplicas {
		r := b.newServer(fmt.Sprint("replica-", i), rig.InRepository("bin/oarlock-controller"))
		r.args = []string{
			r.path, "--name", r.name, "--kubeconfig", b.front.kubeconfig, "--namespace", local.Namespace,
			"--etcd-endpoints", strings.Join(b.etcd.endpoints, ","), "--gossip-address", r.host.IP.String() + ":7946",
			"--http-address", httpPort, "--helper-image", local.HelperImage, "--pprof",
		}
		b.replicas = append(b.replicas, r)
	}
}

func (b *bed) survivors() []*server { return b.replicas[:survivorCount] }

func stillRunning(servers []*server) []*server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *server) bool { return s.running() == nil })
}

// scale starts or stops replicas, as a Deployment does, and does not wait for them to work.
func (b *bed) scale(count int) error {
	for i, r := range b.replicas {
		var err error
		if i >= count {
			err = r.stop(syscall.SIGTERM)
		} else if r.running() == nil {
			err = r.start()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitBalance waits until the usual replicas each work on an equal share of the shards.
func (b *bed) awaitBalance() error {
	if err := b.scale(usualReplicas); err != nil {
		return err
	}
	return b.await("the replicas to share the shards evenly", func() bool {
		return !slices.ContainsFunc(b.replicas[:usualReplicas], func(r *server) bool {
			return b.shardsOf(r) != usualShare
		})
	})
}

// shardsOf returns how many shards a replica says that it works: none, if it does not answer.
func (b *bed) shardsOf(r *server) int {
	ctx, cancel := context.WithTimeout(b.ctx, callTimeout)
	defer cancel()
	var status rig.Status
	if body, err := b.get(ctx, r, "/status"); err != nil || json.Unmarshal(body, &status) != nil {
		return 0
	}
	return len(status.Working)
}

// describeReplicas logs what each says of itself, and keeps its goroutines, for a run that cannot go on.
func (b *bed) describeReplicas() {
	for _, r := range stillRunning(b.replicas) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*callTimeout)
		status, statusErr := b.get(ctx, r, "/status")
		stacks, err := b.get(ctx, r, stacksPath)
		cancel()
		b.t.Logf("%s says %s (%v)", r.name, status, errors.Join(statusErr, err, os.WriteFile(b.file(r.name+".stacks"), stacks, 0o600)))
	}
}

func (b *bed) get(ctx context.Context, r *server, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.host.IP.String()+httpPort+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := b.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s of %s: %s", path, r.name, response.Status)
	}
	return io.ReadAll(response.Body)
}
