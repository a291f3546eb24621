package operator

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// createTries is how often one pass sends a create that goes unanswered. Giving up
// sooner would put a passing fault in the node's message, which costs two commits.
const createTries = 3

// maxNameWait caps the wait between looks at a pod that holds a needed name. It is out
// of the watch's sight, and only a grace period from going.
const maxNameWait = time.Second

// start creates the pods, each behind its gate, and tells the facts how it went.
func (p *pass) start(ctx context.Context, f *facts, starts []engine.Start) error {
	pods, errs := make([]*corev1.Pod, len(starts)), make([]error, len(starts))
	if err := p.each(len(starts), func(i int) error {
		if pods[i] = p.pods[starts[i].Pod.Name]; pods[i] == nil || p.gone[pods[i].Name] {
			pods[i], errs[i] = p.create(ctx, starts[i], f.ours)
		}
		return nil
	}); err != nil {
		return err
	}
	f.room, f.offered = max(0, f.room-len(starts)), f.offered || len(starts) > 0

	foreign := false
	for i, start := range starts {
		var r refusal
		switch {
		case errs[i] != nil:
			r = refusal{cause: store.Cause(errs[i]), permanent: store.Permanent(errs[i])}
		case !p.found(pods[i]):
			r = refusal{cause: fmt.Sprintf("pod %s of another workflow has its name", start.Pod.Name)}
		default:
			r = f.refuse(pods[i], p.shardLabel)
			foreign = foreign || stampOf(&pods[i].ObjectMeta).mayDepose(f.ours)
		}
		if r.cause == "" {
			f.made[start.NodeID] = pods[i]
			continue
		}
		r.tries = p.refusals[start.NodeID].tries + 1
		wait := backOff(r.tries)
		if errs[i] == nil {
			wait = min(wait, maxNameWait)
		}
		r.retryAt = p.Env.Now().Add(wait)
		p.refusals[start.NodeID] = r
	}
	if foreign {
		return p.checkFence(ctx, p.loaded.snapshot)
	}
	return nil
}

// create returns the pod that has the wanted name afterwards, which need not be the one sent.
func (p *pass) create(ctx context.Context, start engine.Start, ours stamp) (*corev1.Pod, error) {
	if start.ConfigMap != nil {
		if err := p.API.EnsureConfigMap(ctx, start.ConfigMap); err != nil {
			return nil, err
		}
	}
	want := fenced(start, ours, p.shardLabel, p.cfg.InstanceID)
	p.trace.Introduce(&want.Spec, start.NodeID)
	for try := 1; ; try++ {
		created, err := p.API.CreatePod(ctx, want)
		if !apierrors.IsAlreadyExists(err) && !store.Unanswered(err) {
			return created, err
		}
		if found, err := p.API.GetPod(ctx, want.Namespace, want.Name); err == nil {
			return found, nil
		}
		if try == createTries || ctx.Err() != nil {
			return nil, err
		}
	}
}

// fenced returns the pod to create: one that cannot run, vanish or be taken for another.
// These marks go on last, so that nothing in a workflow can override them.
func fenced(start engine.Start, ours stamp, shard, instanceID string) *corev1.Pod {
	p := start.Pod.DeepCopy()
	p.Spec.SchedulingGates = append(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SchedulingGate})
	p.Finalizers = append(p.Finalizers, api.Finalizer)
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.AnnotationFence, ours.onPod())
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, api.AnnotationNodeID, start.NodeID)
	delete(p.Annotations, api.AnnotationAdmitted)
	metav1.SetMetaDataLabel(&p.ObjectMeta, api.LabelShard, shard)
	p.Labels[api.LabelCompleted] = "false"
	delete(p.Labels, api.LabelInstanceID)
	if instanceID != "" {
		p.Labels[api.LabelInstanceID] = instanceID
	}
	pod.PinByAffinity(&p.Spec)
	return p
}

// refuse says why a pod with the right name cannot be a waiting node's. The zero refusal accepts it.
func (l ledger) refuse(p *corev1.Pod, shard string) refusal {
	lost := ""
	switch standing := l.standing(p); {
	case standing == escaped && unadopted(p):
		return refusal{}
	case standing == escaped:
		lost = "scheduling gate"
	case standing == abandoned && stampOf(&p.ObjectMeta) == stamp{}:
		lost = "annotation " + api.AnnotationFence
	case standing != adoptable:
		return refusal{cause: fmt.Sprintf("an earlier pod %s has yet to go", p.Name)}
	case !held(p):
		lost = "finalizer"
	case p.Labels[api.LabelShard] != shard:
		lost = "label " + api.LabelShard
	default:
		return refusal{}
	}
	return refusal{permanent: true, cause: fmt.Sprintf(
		"pod %s lost its %s as it was created, probably to an admission webhook; it may have run, so it is not replaced", p.Name, lost)}
}
