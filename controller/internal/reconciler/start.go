package reconciler

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	var overtaken atomic.Bool
	if err := p.each(len(starts), func(i int) error {
		if pods[i] = p.pods[starts[i].Pod.Name]; pods[i] != nil && !p.gone[pods[i].Name] {
			return nil
		}
		// Behind a slow webhook the rest could take minutes, while a terminate waits.
		if !p.cache.Current(p.loaded.snapshot) {
			overtaken.Store(true)
		} else if pods[i], errs[i] = p.create(ctx, starts[i], f.ours); errs[i] == nil {
			return p.keepInView(ctx, pods[i])
		}
		return nil
	}); err != nil {
		return err
	}
	if overtaken.Load() {
		for _, created := range pods {
			if created != nil {
				p.found(created)
			}
		}
		return apierrors.NewConflict(schema.GroupResource{Group: api.Group, Resource: string(store.Workflows)}, p.key.Name, errors.New("it changed while its pods were being created"))
	}
	f.room, f.offered = max(0, f.room-len(starts)), f.offered || len(starts) > 0

	if err := p.adoptNamesakes(ctx, pods); err != nil {
		return err
	}

	foreign := false
	for i, start := range starts {
		var r refusal
		switch {
		case errs[i] != nil:
			r = refusal{cause: store.Cause(errs[i]), permanent: store.Permanent(errs[i])}
		case !p.found(pods[i]):
			r = nameTaken(p.key, pods[i])
		default:
			if r = f.refuse(pods[i], p.shardLabel); r.cause == "" && f.standing(pods[i]) == adoptable {
				r = p.drafts.refuse(pods[i], start.Pod)
			}
			foreign = foreign || stampOf(&pods[i].ObjectMeta).mayDepose(f.ours)
		}
		if r.cause == "" {
			f.made[start.NodeID] = pods[i]
			continue
		}
		r.tries = p.refusals[start.NodeID].tries + 1
		wait := retryBackoff.After(r.tries)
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

// keepInView gives the shard label to a pod of the workflow's that create found without it. No
// later owner would otherwise see the pod once a commit has ended its node, and it would stay held.
func (p *pass) keepInView(ctx context.Context, created *corev1.Pod) error {
	if created.Labels[api.LabelShard] == p.shardLabel || !belongsTo(p.key, created, nil) {
		return nil
	}
	_, err := p.API.PatchPod(ctx, created, store.PodChange{Shard: p.shardLabel})
	if err == nil || apierrors.IsNotFound(err) || store.Denied(err) {
		return nil
	}
	return fmt.Errorf("labelling pod %s: %w", created.Name, err)
}

// nameTaken says why a node cannot have its pod while another workflow's, or anybody's, has that name.
func nameTaken(key store.Key, other *corev1.Pod) refusal {
	// The garbage collector takes a pod whose owner has been deleted.
	if of := WorkflowOf(other); other.DeletionTimestamp != nil || of.Name == key.Name && hasWorkflowOwner(other) {
		return refusal{cause: fmt.Sprintf("pod %s of an earlier workflow has yet to go", other.Name)}
	}
	return refusal{permanent: true, cause: fmt.Sprintf("pod %s already exists and does not belong to this workflow", other.Name)}
}

// create returns the pod that has the wanted name afterwards, which need not be the one sent.
func (p *pass) create(ctx context.Context, start engine.Start, ours stamp) (*corev1.Pod, error) {
	if start.ConfigMap != nil {
		if err := p.API.EnsureConfigMap(ctx, start.ConfigMap); err != nil {
			// An orphan's ConfigMap is as much an orphan as its pod.
			if store.Permanent(err) {
				if other, _ := p.API.GetPod(ctx, p.key.Namespace, start.Pod.Name); other != nil && orphaned(p.key, other) {
					return other, nil
				}
			}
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
	case p.Labels[api.LabelShard] == "":
		lost = "label " + api.LabelShard
	case p.Labels[api.LabelShard] != shard:
		// After a reshard, a deposed owner may give the pod its old label until that owner's lease ends.
		return refusal{cause: fmt.Sprintf("pod %s bears the label of another shard", p.Name)}
	default:
		return refusal{}
	}
	return refusal{permanent: true, cause: fmt.Sprintf(
		"pod %s lost its %s as it was created, probably to an admission webhook; it may have run, so it is not replaced", p.Name, lost)}
}
