package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/deploy/local"
)

// Engine is what runs the workflows.
type Engine string

// The engines.
const (
	Floor       Engine = "floor"
	Oarlock     Engine = "oarlock"
	PeerDefault Engine = "peer-default"
	PeerTuned   Engine = "peer-tuned"
)

// Peer reports whether the engine is Argo's controller.
func (e Engine) Peer() bool { return e == PeerDefault || e == PeerTuned }

// Options shape a fleet.
type Options struct {
	Engine   Engine
	Replicas int
	// Program is the path of the peer's binary.
	Program string
	// HelperImage is Oarlock's helper image, or the peer's executor image. For Oarlock it defaults to the embedded node's.
	HelperImage string
	// Args and Env follow the harness's own, and so override them.
	Args, Env []string
}

// Fleet is the running controllers of one environment, which stops them when it closes. Its methods may be called
// concurrently.
type Fleet struct {
	options Options
	env     *environment.Environment
	members []*local.Replica
	cgroups []*cgroup
	// victim is the member that was made to fail.
	victim atomic.Pointer[local.Replica]

	mu sync.Mutex
	// used holds the last reading of each member, and keeps it after the member has exited.
	used []Usage
}

// Start starts the controllers. It calls fail if one exits without having been told to. When it returns, Oarlock's replicas
// have shared out the shards. The floor has no controllers.
func Start(ctx context.Context, env *environment.Environment, options Options, fail func(error)) (*Fleet, error) {
	f := &Fleet{options: options, env: env, used: make([]Usage, options.Replicas)}
	for i := range options.Replicas {
		member, err := f.startMember(ctx, fmt.Sprintf("%s-%d", options.Engine, i))
		if err != nil {
			return nil, err
		}
		f.members = append(f.members, member)
		go func() {
			if err := member.Wait(); !f.Failed(member) {
				fail(errors.Join(fmt.Errorf("%s ended before the trial did", member.Name()), err))
			}
		}()
	}
	if options.Engine != Oarlock {
		return f, nil
	}
	if err := env.Cluster.WaitReady(ctx); err != nil {
		return nil, err
	}
	return f, f.awaitBalance(ctx)
}

func (f *Fleet) startMember(ctx context.Context, name string) (*local.Replica, error) {
	o, args := f.options, []string{"--namespace", f.env.Home()}
	if f.env.Remote != nil {
		args = append(args, "--namespaced")
	}
	if o.Engine == Oarlock {
		if o.HelperImage != "" {
			args = append(args, "--helper-image", o.HelperImage)
		}
		return f.env.Cluster.StartReplica(ctx,
			local.ReplicaOptions{Name: name, Kubeconfig: f.env.Kubeconfig, Args: append(args, o.Args...), Env: o.Env})
	}
	args = append(args, "--kubeconfig", f.env.Kubeconfig, "--executor-image", o.HelperImage)
	env := append(os.Environ(), "LEADER_ELECTION_IDENTITY="+name)
	if o.Replicas == 1 {
		env = append(env, "LEADER_ELECTION_DISABLE=true")
	}
	if o.Engine == PeerTuned {
		args = append(args, "--qps", "2000", "--burst", "4000", "--pod-cleanup-workers", "32")
		env = append(env, "DEFAULT_REQUEUE_TIME=10ms")
	}
	command := exec.Command(o.Program, slices.Concat(args, o.Args)...)
	command.Env = slices.Concat(env, o.Env)
	return f.env.Cluster.StartPeer(name, command)
}

// Members returns the controllers' processes.
func (f *Fleet) Members() []*local.Replica { return f.members }

// Limit holds each of the first count controllers to a share of one core, until Close.
func (f *Fleet) Limit(share float64, count int) error {
	for _, member := range f.members[:min(count, len(f.members))] {
		group, err := newCgroup(share)
		if err != nil {
			return err
		}
		f.cgroups = append(f.cgroups, group)
		if err := group.add(member.Pid()); err != nil {
			return err
		}
	}
	return nil
}

// Close kills the controllers, because nothing more is needed from them, and removes their limits.
func (f *Fleet) Close() error {
	for _, member := range f.members {
		_ = member.Signal(os.Kill) // It fails only if the process has ended.
		<-member.Done()
	}
	var errs []error
	for _, group := range f.cgroups {
		errs = append(errs, group.remove())
	}
	return errors.Join(errs...)
}
