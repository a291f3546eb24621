// Package fakekubelet finishes pods without running them. It does the least that a controller can tell from a cluster:
// one status patch for each pod, as a kubelet would send it, after whatever the pod's executor would have written.
// It plays no scheduler, so pods are never bound.
package fakekubelet

import (
	"context"
	"encoding/json"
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

// maxReports bounds the pods whose status is being written at once, as so many kubelets would.
const maxReports = 64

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

// Node plays the kubelets of one site.
type Node struct {
	Options
	site    *environment.Site
	reports chan struct{}
}

// New returns a node that waits to be given pods.
func New(s *environment.Site, options Options) *Node {
	return &Node{Options: options, site: s, reports: make(chan struct{}, maxReports)}
}

// Start takes a pod that has no scheduling gate left, and returns at once.
func (n *Node) Start(ctx context.Context, p *corev1.Pod) {
	go func() {
		// A pod that has been deleted or replaced meanwhile is nobody's fault. A change of UID is refused as invalid.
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
		if err := n.inTurn(func() error { return n.report(ctx, p, running(p, started)) }); err != nil {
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
		return n.report(ctx, p, succeeded(p, started, now, oarlockReport(p, n.Output)))
	})
}

func (n *Node) inTurn(write func() error) error {
	n.reports <- struct{}{}
	defer func() { <-n.reports }()
	return write()
}

func (n *Node) report(ctx context.Context, p *corev1.Pod, status corev1.PodStatus) error {
	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, p.UID, text)
	_, err = environment.Send(ctx, n.site.Client.CoreV1().RESTClient().Patch(types.StrategicMergePatchType).
		Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("status").Body(patch))
	return err
}

// playArgoExecutor writes the pod's task result, if it is Argo's. The write counts toward that controller's.
func (n *Node) playArgoExecutor(ctx context.Context, p *corev1.Pod) error {
	result, err := argoTaskResult(p, n.Output)
	if result == nil || err != nil {
		return err
	}
	_, err = environment.Send(ctx, environment.Request(n.site.Metered, http.MethodPost, p.Namespace, "workflowtaskresults").Body(result))
	if apierrors.IsAlreadyExists(err) {
		return nil // The step is being run twice.
	}
	return err
}
