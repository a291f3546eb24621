// Package embedded runs the local cluster together with its replicas, and keeps those running.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"oarlock.dev/oarlock/deploy/local"
)

// Caveat is what every user of the embedded cluster must be told.
const Caveat = "Images are not pulled: steps run this machine's programs. This is not a sandbox."

// A replica that dies maxCrashes times in a row, each within steadyAfter of starting, is not going to work.
const (
	maxCrashes   = 5
	steadyAfter  = 10 * time.Second
	restartDelay = 250 * time.Millisecond
)

// Options shape a cluster.
type Options struct {
	local.Options
	Replicas int
	// ArgoVersion, if set, is the replicas' --argo-version.
	ArgoVersion string
}

// Cluster is a local cluster whose shards all have an owner.
type Cluster struct {
	*local.Cluster
	replicas []*local.Replica
	args     []string
	env      []string
}

// Start returns once the cluster is ready to run a workflow. The context applies only to the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	started, err := local.Start(ctx, options.Options)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Cluster: started}
	if options.ArgoVersion != "" {
		c.args = []string{"--argo-version", options.ArgoVersion}
	}
	if options.ImageDir != "" {
		// The node pulls from registries on this machine too.
		c.env = []string{"OARLOCK_LOCAL_REGISTRIES=*"}
	}
	for range options.Replicas {
		replica, err := c.StartReplica(ctx, local.ReplicaOptions{Args: c.args, Env: c.env})
		if err != nil {
			return nil, errors.Join(err, c.Stop())
		}
		c.replicas = append(c.replicas, replica)
	}
	if err := c.WaitReady(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// FirstReplicas returns the replicas that Start started. One that Supervise starts again has another address.
func (c *Cluster) FirstReplicas() []*local.Replica { return c.replicas }

// Supervise restarts each replica that dies, and says so. It returns the cause when the context ends, when the control plane
// or the node dies, or when a replica keeps dying. Call Stop only after it has returned.
func (c *Cluster) Supervise(ctx context.Context, say func(string)) error {
	ctx, end := context.WithCancelCause(ctx)
	var keepers sync.WaitGroup
	for _, replica := range c.replicas {
		keepers.Go(func() { end(c.keep(ctx, replica, say)) })
	}
	select {
	case <-c.Failed():
	case <-ctx.Done():
	}
	end(c.Err())
	keepers.Wait()
	return context.Cause(ctx)
}

func (c *Cluster) keep(ctx context.Context, replica *local.Replica, say func(string)) error {
	for crashes := 1; ; crashes++ {
		started := time.Now()
		select {
		case <-ctx.Done():
			return nil
		case <-replica.Done():
		}
		if time.Since(started) > steadyAfter {
			crashes = 1
		}
		if crashes == maxCrashes {
			return errors.Join(fmt.Errorf("%s has stopped %d times in a row", replica.Name(), crashes), replica.Wait())
		}
		say(fmt.Sprintf("%s has stopped, and is started again. Its log is %s", replica.Name(), replica.LogPath()))
		time.Sleep(restartDelay)
		var err error
		if replica, err = c.StartReplica(ctx, local.ReplicaOptions{Name: replica.Name(), Args: c.args, Env: c.env}); err != nil {
			return err
		}
		say(fmt.Sprintf("%s is now at http://%s", replica.Name(), replica.HTTPAddress()))
	}
}
