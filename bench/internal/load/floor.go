package load

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/bench/internal/fakekubelet"
	"oarlock.dev/oarlock/bench/internal/track"
	"oarlock.dev/oarlock/controller/api"
)

// maxFloorCreates bounds the pods of a fan-out that are being created at once.
const maxFloorCreates = 32

// Floor runs chains and fan-outs with one write for each step, and stores no workflow. It is the least that any controller
// must do.
type Floor struct {
	env      *environment.Environment
	recorder *track.Recorder
	fail     func(error)

	mu   sync.Mutex
	runs map[types.NamespacedName]*floorRun
}

type floorRun struct {
	Shape
	ended map[types.UID]bool
}

// NewFloor returns a floor that tells the recorder of its workflows, and calls fail if it cannot create a pod.
func NewFloor(env *environment.Environment, recorder *track.Recorder, fail func(error)) *Floor {
	return &Floor{env: env, recorder: recorder, fail: fail, runs: map[types.NamespacedName]*floorRun{}}
}

// Pods returns a Submit that creates the first pods of a workflow.
func (f *Floor) Pods(shape Shape) Submit {
	return func(ctx context.Context, name types.NamespacedName) error {
		f.mu.Lock()
		f.runs[name] = &floorRun{Shape: shape, ended: map[types.UID]bool{}}
		f.mu.Unlock()
		if shape.Form == Chain {
			return f.create(ctx, name, shape, 0)
		}
		creates, ctx := errgroup.WithContext(ctx)
		creates.SetLimit(maxFloorCreates)
		for step := range shape.Steps {
			creates.Go(func() error { return f.create(ctx, name, shape, step) })
		}
		return creates.Wait()
	}
}

// See takes a version of a pod, and returns at once.
func (f *Floor) See(ctx context.Context, p *corev1.Pod) {
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Labels[api.LabelWorkflow]}
	f.mu.Lock()
	defer f.mu.Unlock()
	run := f.runs[name]
	if run == nil || !track.WorkEnded(p) || run.ended[p.UID] {
		return
	}
	run.ended[p.UID] = true
	switch next := len(run.ended); {
	case next == run.Steps:
		f.recorder.SeeWorkflow(name, "", api.Succeeded, time.Now())
	case run.Form == Chain:
		go func() {
			if err := f.create(ctx, name, run.Shape, next); err != nil {
				f.fail(err)
			}
		}()
	}
}

func (f *Floor) create(ctx context.Context, workflow types.NamespacedName, shape Shape, step int) error {
	name := fmt.Sprintf("%s-%d", workflow.Name, step)
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: f.env.Labels(), Annotations: map[string]string{api.AnnotationNodeName: name}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: shape.Image, Command: []string{"true"}}},
		},
	}
	// It needs no clean-up.
	p.Labels[api.LabelWorkflow], p.Labels[api.LabelCompleted] = workflow.Name, "true"
	if !f.env.RealPods {
		p.Spec.SchedulerName = fakekubelet.SchedulerName
	}
	if _, err := environment.Send(ctx,
		f.env.Metered.CoreV1().RESTClient().Post().Namespace(workflow.Namespace).Resource("pods").Body(p)); err != nil {
		return fmt.Errorf("create pod %s: %w", name, err)
	}
	return nil
}
