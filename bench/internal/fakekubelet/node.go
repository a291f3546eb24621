// Package fakekubelet finishes pods without running them. It does only what a controller would notice: it writes whatever
// the pod's executor would have written, and then patches the pod's status as a kubelet would. It does not act as a
// scheduler, so pods are never bound.
package fakekubelet

import (
	"context"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/internal/sleep"
)

// SchedulerName keeps a real cluster's scheduler away from the pods that name it.
const SchedulerName = "oarlock-bench"

// maxWrites is how many pods have their status written at once, as if there were that many kubelets.
const maxWrites = 64

// Options shape a node.
type Options struct {
	// StepTime is how long each pod runs. With none, a pod is never seen Running.
	StepTime time.Duration
	// Output is the value of every output that a step declares.
	Output string
	// Ending is called just before a pod's end is reported.
	Ending func(types.UID, time.Time)
	// Fail is called if a report cannot be made.
	Fail func(error)
}

// Node stands in for the kubelets of one environment.
type Node struct {
	Options
	env     *environment.Environment
	reports chan struct{}
}

// New returns a node that waits to be given pods.
func New(env *environment.Environment, options Options) *Node {
	return &Node{Options: options, env: env, reports: make(chan struct{}, maxWrites)}
}

// Start takes a pod that has no scheduling gate left, and returns at once.
func (n *Node) Start(ctx context.Context, p *corev1.Pod) {
	go func() {
		// It is no error if the pod has been deleted or replaced meanwhile. The API server calls a patch with the wrong UID
		// invalid.
		err := n.run(ctx, p)
		if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) && !replaced(err) {
			n.Fail(fmt.Errorf("the harness's node could not finish pod %s: %w", p.Name, err))
		}
	}()
}

func replaced(err error) bool {
	cause, _ := apierrors.StatusCause(err, "FieldValueInvalid")
	return cause.Field == "metadata.uid" || apierrors.IsConflict(err)
}

func (n *Node) run(ctx context.Context, p *corev1.Pod) error {
	started := time.Now()
	if n.StepTime > 0 {
		if err := n.inTurn(func() error { return n.env.SetStatus(ctx, p, running(p, started)) }); err != nil {
			return err
		}
		if !sleep.For(ctx, time.Until(started.Add(n.StepTime))) {
			return ctx.Err()
		}
	}
	return n.inTurn(func() error {
		if err := n.playArgoExecutor(ctx, p); err != nil {
			return err
		}
		now := time.Now()
		n.Ending(p.UID, now)
		return n.env.SetStatus(ctx, p, succeeded(p, started, now, oarlockReport(p, n.Output)))
	})
}

func (n *Node) inTurn(write func() error) error {
	n.reports <- struct{}{}
	defer func() { <-n.reports }()
	return write()
}

// playArgoExecutor writes the pod's task result, if the pod is Argo's. The write is counted as one of that controller's.
func (n *Node) playArgoExecutor(ctx context.Context, p *corev1.Pod) error {
	result, err := argoTaskResult(p, n.Output)
	if result == nil || err != nil {
		return err
	}
	_, err = environment.Send(ctx, environment.Request(n.env.Metered, http.MethodPost, p.Namespace, "workflowtaskresults").Body(result))
	if apierrors.IsAlreadyExists(err) {
		return nil // The step is being run twice.
	}
	return err
}
