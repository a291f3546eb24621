package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/proxy"
	"oarlock.dev/oarlock/shard"
)

const replicaNiceness = -10

// Replica is a controller process, and the proxy through which it reaches the API server.
type Replica struct {
	*local.Replica
	Proxy *proxy.Proxy
}

// Status is what a replica says of itself.
type Status struct {
	Leader  bool
	Working []int
	Peers   []shard.Peer
}

// Status returns the zero value if the replica does not answer.
func (r *Replica) Status() (status Status) {
	if body, err := r.Get(context.Background(), "/status"); err == nil {
		_ = json.Unmarshal(body, &status)
	}
	return status
}

// Kill ends the replica as a crash would, and waits until it is gone.
func (r *Replica) Kill() {
	_ = r.Signal(syscall.SIGKILL) // It fails only if the replica has ended.
	<-r.Done()
}

func (r *Replica) ended() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

// Fleet is the replicas of an embedded cluster.
type Fleet struct {
	cluster   *local.Cluster
	replicas  []*Replica // all that were ever started
	args, env []string   // for those that start from now on
}

// Running returns the replicas that have not ended.
func (f *Fleet) Running() []*Replica {
	return slices.DeleteFunc(slices.Clone(f.replicas), (*Replica).ended)
}

// SetFaults sets the faults of every replica's proxy.
func (f *Fleet) SetFaults(faults proxy.Faults) {
	for _, r := range f.replicas {
		r.Proxy.Set(faults)
	}
}

// Start adds a replica with the permissions of the manifests' service account, and does not wait for it.
func (f *Fleet) Start(ctx context.Context) (*Replica, error) { return f.StartWith(ctx) }

// StartWith is Start with more flags.
func (f *Fleet) StartWith(ctx context.Context, args ...string) (*Replica, error) {
	config := f.cluster.ControllerRESTConfig()
	config.DisableCompression = true
	upstream, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	r := &Replica{Proxy: proxy.Start(target, upstream)}
	kubeconfig := filepath.Join(f.cluster.Dir(), fmt.Sprintf("proxy-%d.kubeconfig", len(f.replicas)))
	err = clientcmd.WriteToFile(kubeclient.Kubeconfig("proxy", "", &rest.Config{Host: r.Proxy.URL()}), kubeconfig)
	if err == nil {
		r.Replica, err = f.cluster.StartReplica(ctx, local.ReplicaOptions{Kubeconfig: kubeconfig, Args: slices.Concat(f.args, args), Env: f.env})
	}
	if err != nil {
		r.Proxy.Close()
		return nil, err
	}
	// Raise the replica's priority, as if it had a machine of its own. Waiting for the processor behind steps and other
	// tests could cost it its lease. The process group covers all its threads. Without the permission, the call fails
	// harmlessly.
	_ = syscall.Setpriority(syscall.PRIO_PGRP, r.Pid(), replicaNiceness)
	f.replicas = append(f.replicas, r)
	return r, nil
}

// Leader returns the replica that places the shards.
func (f *Fleet) Leader(t *testing.T) *Replica {
	t.Helper()
	running, i := f.Running(), -1
	Await(t, "a leader", func() bool {
		i = slices.IndexFunc(running, func(r *Replica) bool { return r.Status().Leader })
		return i >= 0
	})
	return running[i]
}

// Balanced reports whether every running replica works on its share of the shards.
func (f *Fleet) Balanced() bool {
	running, total := f.Running(), 0
	for _, r := range running {
		count := len(r.Status().Working)
		if share := install.DefaultShards / len(running); count < share || count > share+1 {
			return false
		}
		total += count
	}
	return total == install.DefaultShards
}

// restore brings the fleet back to three balanced replicas with no network faults.
func (f *Fleet) restore(ctx context.Context) error {
	f.SetFaults(proxy.Faults{})
	for i, r := range f.Running() {
		_ = r.Signal(syscall.SIGCONT) // It fails only if the replica has ended.
		if i >= replicaCount {
			_ = r.Signal(syscall.SIGTERM)
			<-r.Done()
		}
	}
	for range replicaCount - len(f.Running()) {
		if _, err := f.Start(ctx); err != nil {
			return err
		}
	}
	if err := f.cluster.WaitReady(ctx); err != nil {
		return err
	}
	if !eventually(f.Balanced) {
		return errors.New("the replicas do not share the shards evenly")
	}
	return nil
}

func (f *Fleet) close() error {
	err := f.cluster.Stop()
	for _, r := range f.replicas {
		r.Proxy.Close()
	}
	return err
}
