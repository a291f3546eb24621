package argocontroller

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// NotSteps selects the pods that belong to no workflow. Argo's namespace often holds many that do.
const NotSteps = "!workflows.argoproj.io/workflow"

const pageSize = 200

// Of reports whether a Deployment, StatefulSet or pod runs Argo's controller, and returns it as one.
func Of(object runtime.Object) (_ Controller, ok bool) {
	var c Controller
	switch o := object.(type) {
	case *appsv1.Deployment:
		c = Controller{Deployment, o.Namespace, o.Name, ptr.Deref(o.Spec.Replicas, 1), o.Spec.Template.Spec, o.Spec.Template.Annotations}
	case *appsv1.StatefulSet:
		c = Controller{StatefulSet, o.Namespace, o.Name, ptr.Deref(o.Spec.Replicas, 1), o.Spec.Template.Spec, o.Spec.Template.Annotations}
	case *corev1.Pod:
		c = Controller{Pod, o.Namespace, o.Name, 1, o.Spec, o.Annotations}
		if ended(o, c.Container().Name) {
			c.Replicas = 0
		}
	}
	return c, slices.ContainsFunc(c.Pod.Containers, isController)
}

// ended reports whether a pod's container has exited, and will not be restarted.
func ended(p *corev1.Pod, container string) bool {
	exited := slices.ContainsFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == container && s.State.Terminated != nil
	})
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed || exited && p.DeletionTimestamp != nil
}

// Find returns the Deployments and StatefulSets of Argo's controller in a namespace or, if that is empty, in all.
func Find(ctx context.Context, client *kubeclient.Client, namespace string) ([]Controller, error) {
	deployments, err := among(ctx, "Deployments", client.Deployments(namespace).List, "")
	if err != nil {
		return nil, err
	}
	sets, err := among(ctx, "StatefulSets", client.StatefulSets(namespace).List, "")
	return append(deployments, sets...), err
}

// FindPods returns the pods of Argo's controller in a namespace.
func FindPods(ctx context.Context, client *kubeclient.Client, namespace string) ([]Controller, error) {
	return among(ctx, "pods", client.Pods(namespace).List, NotSteps)
}

func among[L runtime.Object](
	ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (L, error), labels string,
) (found []Controller, _ error) {
	for options := (metav1.ListOptions{LabelSelector: labels, Limit: pageSize}); ; {
		page, err := list(ctx, options)
		if err == nil {
			err = meta.EachListItem(page, func(object runtime.Object) error {
				if c, ok := Of(object); ok {
					found = append(found, c)
				}
				return nil
			})
		}
		if err == nil {
			options.Continue, err = meta.NewAccessor().Continue(page)
		}
		if err != nil {
			return nil, fmt.Errorf("looking for Argo's controller among %s: %w", what, err)
		}
		if options.Continue == "" {
			return found, nil
		}
	}
}

// FindConfigMap returns the name of the ConfigMap that Argo's controllers in a namespace agree on, or else the usual one.
func FindConfigMap(ctx context.Context, client *kubeclient.Client, namespace string) string {
	// Whoever may not list Deployments can still go on, and is told if the usual name is wrong.
	controllers, _ := Find(ctx, client, namespace)
	differs := func(c Controller) bool { return c.ConfigMap() != controllers[0].ConfigMap() }
	if len(controllers) == 0 || slices.ContainsFunc(controllers, differs) {
		return install.ArgoConfigMap
	}
	return controllers[0].ConfigMap()
}
