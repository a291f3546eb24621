package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
)

// A workload is a set of pods that read a Secret as they start.
type workload struct {
	name  string
	patch func(context.Context, []byte) error
	// rolledOut reports whether all its pods are of the latest template, and ready.
	rolledOut func(context.Context) (bool, error)
}

func (w workload) restart(ctx context.Context) error {
	const patch = `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`
	if err := w.patch(ctx, fmt.Appendf(nil, patch, time.Now().Format(time.RFC3339Nano))); err != nil {
		return err
	}
	return w.await(ctx)
}

func (w workload) await(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, w.rolledOut)
}

// workloads is the client of one kind of them.
type workloads[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

func newWorkload[T any](client workloads[T], kind, name string, rolledOut func(T) bool) workload {
	return workload{
		name: kind + " " + name,
		patch: func(ctx context.Context, patch []byte) error {
			_, err := client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		},
		rolledOut: func(ctx context.Context) (bool, error) {
			object, err := client.Get(ctx, name, metav1.GetOptions{})
			return err == nil && rolledOut(object), err
		},
	}
}

func deployment(client apps.DeploymentInterface, name string) workload {
	return newWorkload(client, "Deployment", name, func(d *appsv1.Deployment) bool {
		s, want := d.Status, *d.Spec.Replicas
		return s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == want && s.Replicas == want && s.AvailableReplicas == want
	})
}

func statefulSet(client apps.StatefulSetInterface, name string) workload {
	return newWorkload(client, "StatefulSet", name, func(set *appsv1.StatefulSet) bool {
		s := set.Status
		return s.ObservedGeneration >= set.Generation && s.CurrentRevision == s.UpdateRevision && s.AvailableReplicas == *set.Spec.Replicas
	})
}
