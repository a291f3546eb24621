package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// replicaGrace is how long Stop lets the replicas give up their shards and flush their traces.
const replicaGrace = 3 * time.Second

// ReplicaOptions shape one replica.
type ReplicaOptions struct {
	// Name is "replica-N" by default, counting from 0. A replica that has ended may be started again under its name.
	Name string
	// Kubeconfig is ControllerKubeconfig by default.
	Kubeconfig string
	// Args follow the usual arguments, and so override them.
	Args []string
	// Env is added to this process's environment.
	Env []string
}

// A Replica is an oarlock-controller process.
type Replica struct {
	process     *process
	httpAddress string
}

// StartReplica starts a replica, and does not wait for it to work: WaitReady does.
func (c *Cluster) StartReplica(ctx context.Context, options ReplicaOptions) (*Replica, error) {
	program, err := c.program("oarlock-controller")
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return nil, errors.New("start a replica: the cluster is stopped")
	}
	name := cmp.Or(options.Name, fmt.Sprintf("replica-%d", len(c.replicas)))
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return nil, fmt.Errorf("replica name %q: %s", name, faults[0])
	}
	httpAddress, reservation, err := reservePort()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, append([]string{
		"--kubeconfig", cmp.Or(options.Kubeconfig, c.ControllerKubeconfig()),
		"--namespace", Namespace,
		"--name", name,
		"--etcd-endpoints", c.EtcdEndpoint(),
		"--gossip-address", loopback + ":0",
		"--http-address", httpAddress,
		"--helper-image", HelperImage,
		"--artifact-repository", c.repository(),
		"--executor-plugins", "--workflow-level-executor-plugins",
	}, options.Args...)...)
	cmd.Env = append(os.Environ(), options.Env...)
	p, err := startProcess(name, cmd, c.folder.log(name))
	if err != nil {
		return nil, errors.Join(err, reservation.Close())
	}
	go func() {
		<-p.done
		reservation.Close()
	}()
	replica := &Replica{process: p, httpAddress: httpAddress}
	c.replicas = append(c.replicas, replica)
	return replica, nil
}

// Name returns the replica's name.
func (r *Replica) Name() string { return r.process.name }

// Pid returns the replica's process ID.
func (r *Replica) Pid() int { return r.process.cmd.Process.Pid }

// Signal sends the replica a signal.
func (r *Replica) Signal(signal os.Signal) error { return r.process.cmd.Process.Signal(signal) }

// Done is closed when the replica has ended.
func (r *Replica) Done() <-chan struct{} { return r.process.done }

// Wait waits for the replica to end. Unless it exits with 0, the error quotes the end of its log.
func (r *Replica) Wait() error {
	<-r.process.done
	if r.process.err != nil {
		return r.process.failure()
	}
	return nil
}

// LogPath returns the file that holds the replica's output.
func (r *Replica) LogPath() string { return r.process.logPath }

// HTTPAddress returns the HOST:PORT of the replica's /healthz, /readyz and /metrics.
func (r *Replica) HTTPAddress() string { return r.httpAddress }

func (c *Cluster) runningReplicas() (running []*Replica, lastStarted *Replica) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, lastStarted = range c.replicas {
		if !lastStarted.process.exited() {
			running = append(running, lastStarted)
		}
	}
	return running, lastStarted
}

func (c *Cluster) stopReplicas() {
	running, _ := c.runningReplicas()
	for _, replica := range running {
		_ = replica.Signal(syscall.SIGTERM) // It fails only if the replica has ended.
	}
	// Without a control plane there is nothing to give up.
	grace, cancel := context.WithTimeout(c.running, replicaGrace)
	defer cancel()
	for _, replica := range running {
		select {
		case <-replica.Done():
		case <-grace.Done():
			replica.process.kill()
		}
	}
}
