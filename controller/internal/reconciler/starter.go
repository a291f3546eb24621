package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/controller/internal/observe/tracing"
	"oarlock.dev/oarlock/controller/internal/reconciler/facts"
	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
	"oarlock.dev/oarlock/controller/internal/store"
)

const (
	// createTries is how often one reconcile sends a create that goes unanswered. To give up sooner would put a passing
	// fault in the node's message, which costs two commits.
	createTries = 3
	// maxNameWait caps the wait between reads of a pod that holds a needed name. No watch covers that pod, and it is only
	// a grace period from going.
	maxNameWait = time.Second
)

// A starter creates the pods that the engine asks for, each behind its gate. None of them runs until a commit lists it.
type starter struct {
	api               store.API
	env               Environment
	shard, instanceID string
	view              *view
	adopter           *adopter
	drafts            drafts
}

// start creates the pods, and tells the facts how each went. It reports whether it met a pod that may be a later owner's.
func (s *starter) start(ctx context.Context, index *fence.PodIndex, trace *tracing.Workflow, f *facts.Facts, starts []engine.Start,
) (suspect bool, _ error) {
	pods, errs := make([]*corev1.Pod, len(starts)), make([]error, len(starts))
	var outdated atomic.Bool
	err := each(s.env, len(starts), func(i int) error {
		pods[i] = s.view.ByName[starts[i].Pod.Name]
		if s.view.Get(starts[i].Pod.Name) != nil {
			return nil
		}
		// Behind a slow webhook the rest could take minutes, while a terminate waits.
		if s.view.outdated() {
			outdated.Store(true)
			return nil
		}
		want := index.Gate(starts[i].Pod, starts[i].NodeID, s.shard, s.instanceID)
		setParentSpan(&want.Spec, trace.ParentVariables(starts[i].NodeID))
		pods[i], errs[i] = s.create(ctx, want, starts[i].ConfigMap)
		if errs[i] != nil {
			return nil
		}
		return s.keepWatched(ctx, pods[i])
	})
	if err != nil {
		return false, err
	}
	if outdated.Load() {
		return false, s.giveUp(pods)
	}
	f.UseRoom(len(starts))
	if err := s.adopter.adoptForNewNodes(ctx, pods); err != nil {
		return false, err
	}

	for i, start := range starts {
		var rejection fence.Rejection
		longestWait := maxNameWait
		switch {
		case errs[i] != nil:
			rejection, longestWait = fence.Rejection{Cause: store.Cause(errs[i]), Permanent: store.Permanent(errs[i])}, retryBackoff.Max
		case !s.view.confirmPod(pods[i]):
			rejection = nameTaken(s.view.key, pods[i])
		default:
			rejection = index.Reject(pods[i], s.shard)
			if rejection.Cause == "" && index.State(pods[i]) == fence.Listable {
				rejection = s.drafts.reject(pods[i], start.Pod)
			}
			suspect = suspect || fence.StampOf(pods[i]).MayDepose(index.Ours)
		}
		if rejection.Cause == "" {
			f.Created[start.NodeID] = pods[i]
			continue
		}
		tries := f.CreateFailures[start.NodeID].Tries + 1
		retryAt := s.env.Now().Add(min(retryBackoff.Jittered(tries, s.view.now), longestWait))
		f.CreateFailures[start.NodeID] = facts.CreateFailure{Rejection: rejection, Tries: tries, RetryAt: retryAt}
	}
	return suspect, nil
}

// setParentSpan gives a trace's ParentVariables, if there are any, to each container that names no parent itself.
func setParentSpan(spec *corev1.PodSpec, variables []corev1.EnvVar) {
	if len(variables) == 0 {
		return
	}
	namesParent := func(v corev1.EnvVar) bool { return v.Name == variables[0].Name }
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if c := &containers[i]; !slices.ContainsFunc(c.Env, namesParent) {
				c.Env = append(c.Env, variables...)
			}
		}
	}
}

// giveUp ends a batch whose commit is bound to meet a conflict, and returns that conflict. The next reconcile finds the pods.
func (s *starter) giveUp(pods []*corev1.Pod) error {
	for _, p := range pods {
		if p != nil {
			s.view.confirmPod(p)
		}
	}
	resource := schema.GroupResource{Group: api.Group, Resource: string(store.Workflows)}
	return apierrors.NewConflict(resource, s.view.key.Name, errors.New("it changed while its pods were being created"))
}

// create returns the pod that has the wanted name afterwards, which need not be the one sent. configMap, if set, is created first.
func (s *starter) create(ctx context.Context, want *corev1.Pod, configMap *corev1.ConfigMap) (*corev1.Pod, error) {
	if configMap != nil {
		err := s.api.EnsureConfigMap(ctx, configMap)
		// The ConfigMap may be in the way because it is an orphan's. That pod is then adopted.
		if store.Permanent(err) {
			if other, _ := s.api.GetPod(ctx, s.view.key.Namespace, want.Name); other != nil && s.adopter.isOrphan(other) {
				return other, nil
			}
		}
		if err != nil {
			return nil, err
		}
	}
	for try := 1; ; try++ {
		created, err := s.api.CreatePod(ctx, want)
		if !apierrors.IsAlreadyExists(err) && !store.Unanswered(err) {
			return created, err
		}
		if found, err := s.api.GetPod(ctx, want.Namespace, want.Name); err == nil {
			return found, nil
		}
		if try == createTries || ctx.Err() != nil {
			return nil, err
		}
	}
}

// keepWatched gives the shard label to a pod of the workflow's that create found without it. Otherwise no later owner
// would see the pod once a commit has ended its node, and it would keep its finalizer.
func (s *starter) keepWatched(ctx context.Context, p *corev1.Pod) error {
	if p.Labels[api.LabelShard] == s.shard || !s.view.key.Owns(p, nil) {
		return nil
	}
	_, err := s.api.PatchPod(ctx, p, fence.PodChange{Shard: s.shard})
	if err == nil || apierrors.IsNotFound(err) || store.Denied(err) {
		return nil
	}
	return fmt.Errorf("labelling pod %s: %w", p.Name, err)
}

// nameTaken says why a node cannot have its pod while a pod that is not the workflow's has that name.
func nameTaken(key store.Key, other *corev1.Pod) fence.Rejection {
	// The garbage collector will take a pod whose owner has been deleted.
	if other.DeletionTimestamp != nil || store.WorkflowOf(other).Name == key.Name && store.HasWorkflowOwner(other) {
		return fence.Rejection{Cause: fmt.Sprintf("pod %s of an earlier workflow has yet to go", other.Name)}
	}
	return fence.Rejection{Permanent: true, Cause: fmt.Sprintf("pod %s already exists and does not belong to this workflow", other.Name)}
}

// drafts holds what the engine asked for when each uncommitted pod was created, by the pod's UID. While commits fail, a
// template, a ConfigMap or another pod's result may change, and the same snapshot then gives another pod.
type drafts map[types.UID]*corev1.Pod

// reject says why a fence.Listable pod is not the one that is wanted now.
func (d drafts) reject(created, wanted *corev1.Pod) fence.Rejection {
	if draft := d[created.UID]; draft == nil {
		d[created.UID] = wanted
	} else if !equality.Semantic.DeepEqual(draft, wanted) {
		// The UID makes the node's message new. So a commit follows, and that makes the pod fence.Obsolete.
		return fence.Rejection{Cause: fmt.Sprintf("an outdated pod %s (%s) has yet to go", created.Name, created.UID)}
	}
	return fence.Rejection{}
}
