package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/clientedit"
)

// Replay makes the clients' writes itself.
type Replay struct {
	Workflows dynamic.ResourceInterface
	Pods      typedcore.PodInterface
}

// Do implements Client.
func (r Replay) Do(ctx context.Context, name string, action Action) (string, error) {
	follow := name
	err := retry.RetryOnConflict(wait.Backoff{Steps: maxConflicts, Duration: 10 * time.Millisecond, Jitter: 1}, func() error {
		wf, err := get(ctx, r.Workflows, name)
		if err != nil {
			return err
		}
		if action.Verb != Resubmit {
			return r.act(ctx, wf, action)
		}
		if err := clientedit.Resubmit(wf, wf.Name+"-"+rand.String(5), action.Parameter, action.Memoized, metav1.Now()); err != nil {
			return err
		}
		follow, err = create(ctx, r.Workflows, wf)
		return err
	})
	return follow, err
}

func (r Replay) act(ctx context.Context, wf *api.Workflow, action Action) error {
	switch action.Verb {
	case Stop:
		if action.Selector == "" {
			return r.shutDown(ctx, wf, `{"spec":{"shutdown":"Stop"}}`)
		}
		return r.update(ctx, wf, clientedit.StopNodes(wf, action.Selector, action.Message, metav1.Now()))
	case Terminate:
		return r.shutDown(ctx, wf, `{"spec":{"shutdown":"Terminate"}}`)
	case KFPTerminate:
		return r.patch(ctx, wf, `{"spec":{"activeDeadlineSeconds":0}}`)
	case Suspend:
		return r.update(ctx, wf, clientedit.Suspend(wf))
	case Resume:
		return r.update(ctx, wf, clientedit.Resume(wf, action.Selector, metav1.Now()))
	case NodeSet:
		name, value, _ := strings.Cut(action.Parameter, "=")
		return r.update(ctx, wf, clientedit.SetOutput(wf, action.Selector, name, value))
	case Retry, KFPRetry, KFPRecreate:
		return r.retry(ctx, wf, action)
	case Delete:
		if action.Force {
			if err := r.patch(ctx, wf, `{"metadata":{"finalizers":null}}`); err != nil {
				return err
			}
		}
		return r.delete(ctx, wf)
	}
	return fmt.Errorf("unknown verb %q", action.Verb)
}

func (r Replay) retry(ctx context.Context, wf *api.Workflow, action Action) (err error) {
	var dropped map[string]*api.Node
	if action.Verb == Retry {
		dropped, err = clientedit.Retry(wf, action.Selector, action.Parameter, metav1.Now())
	} else {
		dropped, err = clientedit.KFPRetry(wf)
	}
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(dropped)) {
		if n := dropped[id]; n.Type == api.TypePod {
			if err := r.Pods.Delete(ctx, wf.PodName(n), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	if action.Verb != KFPRecreate {
		return r.update(ctx, wf, nil)
	}
	if err := r.delete(ctx, wf); err != nil {
		return err
	}
	_, err = create(ctx, r.Workflows, wf)
	return err
}

func (r Replay) shutDown(ctx context.Context, wf *api.Workflow, patch string) error {
	if wf.Status.Phase.Completed() {
		return ErrRefused
	}
	return r.patch(ctx, wf, patch)
}

func (r Replay) patch(ctx context.Context, wf *api.Workflow, patch string) error {
	_, err := r.Workflows.Patch(ctx, wf.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// update writes wf, unless editing it failed.
func (r Replay) update(ctx context.Context, wf *api.Workflow, editErr error) error {
	if editErr != nil {
		return editErr
	}
	object, err := encode(*wf)
	if err == nil {
		_, err = r.Workflows.Update(ctx, object, metav1.UpdateOptions{})
	}
	return err
}

func (r Replay) delete(ctx context.Context, wf *api.Workflow) error {
	return r.Workflows.Delete(ctx, wf.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}
